import { Box, type DOMElement } from 'ink';
import type { ReactNode, Ref } from 'react';
import { type Line, measureMaxWidth } from '../../reporters/line.ts';
import { Divider, Label } from './text.tsx';

export interface List<Row = unknown> {
  title: string;
  /** Shown next to the title. Defaults to the selected row's position, if the list is scrollable. */
  status?: string | false;
  rows: Row[];
  selectedIndex: number;
  /** Called only for visible rows. */
  renderRow(row: Row, rowWidth: number, index: number): ReactNode;
  onSelect(index: number): void;
}

export const INSTANCE_ID_WIDTH: number = 'i-0123456789abcdef0'.length;
/** A Name tag can have 256 characters. */
const MAX_NAME_WIDTH = 48;
const MIN_NAME_WIDTH = 8;
const CELL_MARGIN = 2;
const CURSOR_WIDTH = 2;

type VirtualListProps = { list: List; width: number; height: number; ref: Ref<DOMElement> };

/** Renders the `height` rows of `list` around its selection. `ref` is the viewport, which the caller measures. */
export function VirtualList({ list, width, height, ref }: VirtualListProps): ReactNode {
  const { title, status, rows, selectedIndex, renderRow } = list;
  const rowCount = rows.length;
  const firstIndex = Math.max(0, Math.min(selectedIndex - Math.floor(height / 2), rowCount - height));
  return (
    <>
      <Divider title={title} status={status || (rowCount > height && `${selectedIndex + 1} of ${rowCount}`)} />
      <Box ref={ref} flexDirection="column" flexGrow={1} flexBasis={0} overflow="hidden">
        {rows.slice(firstIndex, firstIndex + height).map((row, offset) => (
          <Box key={offset} flexShrink={0} height={1}>
            <Box width={CURSOR_WIDTH} flexShrink={0}>
              {firstIndex + offset === selectedIndex && <Label styles={['bold']}>{'>'}</Label>}
            </Box>
            {renderRow(row, width - CURSOR_WIDTH, firstIndex + offset)}
          </Box>
        ))}
      </Box>
    </>
  );
}

/** A column of fixed `width`. Without `width`, it is the last column and takes the remaining space. */
export function Cell({ width, children }: { width?: number; children: string | Line }): ReactNode {
  return (
    <Box
      {...(width === undefined ? { flexGrow: 1, flexBasis: 0 } : { width, flexShrink: 0, marginRight: CELL_MARGIN })}
    >
      <Label>{children}</Label>
    </Box>
  );
}

export function measureNameWidth(rows: { name?: string }[]): number {
  return Math.min(MAX_NAME_WIDTH, measureMaxWidth(rows.map(({ name }) => name ?? '')));
}

/** Shrinks `nameWidth` until the columns of `otherWidths` fit in `rowWidth` too. */
export function clampNameWidth(nameWidth: number, rowWidth: number, otherWidths: number[]): number {
  const freeWidth = otherWidths.reduce((remaining, width) => remaining - width - CELL_MARGIN, rowWidth);
  return Math.max(MIN_NAME_WIDTH, Math.min(nameWidth, freeWidth));
}
