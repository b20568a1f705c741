/** Reads no further than the row that brings the texts to this size. */
export function takePage<Row extends { readonly text: string }>(rows: Iterable<Row>, bytes: number): Row[] {
  const page: Row[] = [];
  let size = 0;
  for (const row of rows) {
    page.push(row);
    size += Buffer.byteLength(row.text);
    if (size >= bytes) break;
  }
  return page;
}
