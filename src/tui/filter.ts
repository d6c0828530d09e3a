export interface FilteredRows<Row> {
  /** Rows with a field that equals the whole query come first, so that `web-1` selects web-1 and not web-10. */
  matches: Row[];
  hasExactMatch: boolean;
}

/** Indexes `rows` for case-insensitive search. Each word of a query must occur in one of a row's fields. */
export function createFilter<Row>(
  rows: Row[],
  listFields: (row: Row) => (string | undefined)[],
): (query: string) => FilteredRows<Row> {
  const entries = rows.map((row) => ({ row, text: `\n${listFields(row).join('\n').toLowerCase()}\n` }));
  return (query) => {
    const normalizedQuery = query.trim().toLowerCase();
    if (normalizedQuery === '') return { matches: rows, hasExactMatch: false };
    const words = normalizedQuery.split(/\s+/);
    const wholeField = `\n${normalizedQuery}\n`;
    const exactMatches: Row[] = [];
    const partialMatches: Row[] = [];
    for (const { row, text } of entries) {
      if (!words.every((word) => text.includes(word))) continue;
      (text.includes(wholeField) ? exactMatches : partialMatches).push(row);
    }
    return { matches: exactMatches.concat(partialMatches), hasExactMatch: exactMatches.length > 0 };
  };
}
