import { Box, type DOMElement, useBoxMetrics, useWindowSize } from 'ink';
import { type ReactNode, type RefObject, useRef, useState } from 'react';
import { Divider } from './text.tsx';

export interface Pane {
  title: string;
  /** The pane scrolls back to its top when `id` or `title` changes. */
  id?: string;
  /** Renders all of the content, for a viewport of `width` columns and `height` rows. */
  render(width: number, height: number): ReactNode;
}

export interface Scroll {
  viewportRef: RefObject<DOMElement | null>;
  contentRef: RefObject<DOMElement | null>;
  width: number;
  height: number;
  offset: number;
  maxOffset: number;
  scrollBy(rowCount: number): void;
}

/** Measures the `DetailPane` that shows `pane`, and holds its scroll position. */
export function useScroll(pane: Pane | undefined): Scroll {
  const viewportRef = useRef<DOMElement>(null);
  const contentRef = useRef<DOMElement>(null);
  const { columns, rows } = useWindowSize();
  const viewport = useBoxMetrics(viewportRef);
  const content = useBoxMetrics(contentRef);
  const { width, height } = viewport.hasMeasured ? viewport : { width: columns, height: rows };

  const paneId = `${pane?.title}/${pane?.id}`;
  const [position, setPosition] = useState({ paneId, offset: 0 });
  const maxOffset = Math.max(0, content.height - height);
  const offset = position.paneId === paneId ? Math.min(position.offset, maxOffset) : 0;
  const scrollBy = (rowCount: number): void =>
    setPosition({ paneId, offset: Math.max(0, Math.min(maxOffset, offset + rowCount)) });
  return { viewportRef, contentRef, width, height, offset, maxOffset, scrollBy };
}

export function DetailPane({ pane, scroll }: { pane: Pane; scroll: Scroll }): ReactNode {
  const { viewportRef, contentRef, width, height, offset } = scroll;
  return (
    <>
      <Divider title={pane.title} status={offset > 0 && `↑ ${offset} more`} />
      <Box
        ref={viewportRef}
        flexDirection="column"
        flexGrow={1}
        flexBasis={0}
        marginX={1}
        overflow="hidden"
        contentOffsetY={offset}
      >
        <Box ref={contentRef} flexDirection="column" flexShrink={0}>
          {pane.render(width, height)}
        </Box>
      </Box>
    </>
  );
}
