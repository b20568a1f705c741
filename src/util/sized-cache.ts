/** Keeps the most recently used values, up to a total size. The latest one is kept whatever its size. */
export class SizedCache<T> {
  /** A Map keeps the order of insertion, so its first key is the one unused for longest. */
  private readonly kept = new Map<string, { readonly value: T; readonly size: number }>();
  private readonly most: number;
  private total = 0;

  constructor(most: number) {
    this.most = most;
  }

  get(key: string): T | undefined {
    const found = this.kept.get(key);
    if (found && this.kept.delete(key)) this.kept.set(key, found);
    return found?.value;
  }

  set(key: string, value: T, size: number): void {
    this.delete(key);
    this.kept.set(key, { value, size });
    this.total += size;
    for (const oldest of this.kept.keys()) {
      if (this.total <= this.most || oldest === key) return;
      this.delete(oldest);
    }
  }

  delete(key: string): void {
    this.total -= this.kept.get(key)?.size ?? 0;
    this.kept.delete(key);
  }
}
