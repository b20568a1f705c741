/** Like `Promise.all` over a `map`, with at most `most` calls under way. None begins after one has failed. */
export async function mapAtMost<T, U>(most: number, items: readonly T[], work: (item: T) => Promise<U>): Promise<U[]> {
  const results: U[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    try {
      for (let at = next++; at < items.length; at = next++) results[at] = await work(items[at] as T);
    } finally {
      next = items.length;
    }
  };
  await Promise.all(items.slice(0, most).map(lane));
  return results;
}
