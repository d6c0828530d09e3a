import { isIP } from 'node:net';
import { type ReactNode, useMemo, useState } from 'react';
import { createSpan } from '../../reporters/line.ts';
import type { TextInput } from '../components/keymap.tsx';
import { Cell, type List } from '../components/list.tsx';
import { createFilter } from '../filter.ts';

interface ComboboxOptions<Row> {
  title: string;
  rows: Row[];
  /** Must be the same function on every render. */
  listFields(row: Row): (string | undefined)[];
  renderRow(row: Row, rowWidth: number): ReactNode;
  /** Precedes the typed text in its row of the list. */
  verb: string;
}

interface Combobox<Row> {
  textInput: TextInput;
  list: List<Row | string>;
  /** A row, or the typed text. */
  selected: Row | string | undefined;
  /** The typed `user@` prefix, which is not part of the filter. */
  userPrefix: string;
}

/** A complete IP address or instance ID takes precedence over rows that it is a prefix of, such as 10.0.0.1 and 10.0.0.12. */
function isCompleteTarget(text: string): boolean {
  return isIP(text) !== 0 || /^i-[0-9a-f]{17}$/i.test(text);
}

/** A list of `rows` that is filtered by typing. The typed text is an option too, unless a row matches it exactly. */
export function useCombobox<Row extends object>(options: ComboboxOptions<Row>): Combobox<Row> {
  const { title, rows, listFields, renderRow, verb } = options;
  // The selection is an option and not an index, so that it stays on its row while pages arrive.
  const [{ text, selection }, setState] = useState<{ text: string; selection?: Row | string }>({ text: '' });
  const queryStart = text.lastIndexOf('@') + 1;
  const query = text.slice(queryStart).trim();
  const filterRows = useMemo(() => createFilter(rows, listFields), [rows, listFields]);
  const { matches, hasExactMatch } = useMemo(() => filterRows(query), [filterRows, query]);

  let items: (Row | string)[] = matches;
  if (query !== '' && !hasExactMatch)
    items = items.toSpliced(isCompleteTarget(query) ? 0 : items.length, 0, text.trim());
  const selectedIndex = selection === undefined ? 0 : Math.max(0, items.indexOf(selection));
  return {
    textInput: { value: text, onChange: (value) => setState({ text: value }) },
    selected: items[selectedIndex],
    userPrefix: text.slice(0, queryStart).trim(),
    list: {
      title,
      status: query && `${matches.length} of ${rows.length} match`,
      rows: items,
      selectedIndex,
      onSelect: (index) => setState({ text, selection: index > 0 ? items[index] : undefined }),
      renderRow: (item, rowWidth) =>
        typeof item === 'string' ? (
          <Cell>{[createSpan(`${verb} `), createSpan(item, 'bold'), createSpan(' as typed')]}</Cell>
        ) : (
          renderRow(item, rowWidth)
        ),
    },
  };
}
