/** Maps `items` with at most `concurrency` calls of `mapItem` pending. Results keep the order of `items`. */
export async function mapConcurrently<T, R>(
  items: T[],
  concurrency: number,
  mapItem: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  const queue = items.entries();
  const runWorker = async (): Promise<void> => {
    for (const [index, item] of queue) results[index] = await mapItem(item);
  };
  await Promise.all(Array.from({ length: concurrency }, runWorker));
  return results;
}
