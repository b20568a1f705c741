/** A fixed number of places, given out in the order in which they were asked for. */
export class Slots {
  free: number;
  private readonly waiting: (() => void)[] = [];
  private readonly onFree: (() => void) | undefined;

  constructor(count: number, onFree?: () => void) {
    this.free = count;
    this.onFree = onFree;
  }

  get wanted(): boolean {
    return this.waiting.length > 0;
  }

  acquire(): Promise<void> {
    if (this.free === 0) return new Promise((resolve) => this.waiting.push(resolve));
    this.free--;
    return Promise.resolve();
  }

  release(): void {
    const next = this.waiting.shift();
    if (next) next();
    else {
      this.free++;
      this.onFree?.();
    }
  }
}
