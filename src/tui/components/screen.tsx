import { Box, type BoxProps, type DOMElement, useApp, useBoxMetrics, useWindowSize } from 'ink';
import { type ReactNode, use, useRef, useState } from 'react';
import { AppContext } from '../hooks/app-state.ts';
import { DetailPane, type Pane, type Scroll, useScroll } from './detail-pane.tsx';
import { Frame } from './frame.tsx';
import { type Binding, bindKey, createEditingBindings, Help, type TextInput } from './keymap.tsx';
import { type List, VirtualList } from './list.tsx';
import { PromptFrame } from './prompt.tsx';
import { useBorder } from './text.tsx';

interface ScreenProps<Row> {
  header: ReactNode;
  list?: List<Row>;
  detail?: Pane;
  /** These override the default bindings of Esc and `q`. */
  bindings?: Binding[];
  textInput?: TextInput;
  /** Returns to the parent screen, if there is one. */
  onBack?(): void;
}

/** From this width on, the list and the detail pane each get about 80 columns. */
const MIN_SIDE_BY_SIDE_COLUMNS = 160;
const LIST_WIDTH_RATIO = 0.45;
/** The selected row and two on each side. */
const PREFERRED_LIST_ROWS = 5;
/** A finding, its deciding rule and its fix. */
const PREFERRED_DETAIL_ROWS = 11;
const KEY_DELTAS: Record<string, number> = { up: -1, k: -1, pageUp: -1, b: -1, home: -Infinity, end: Infinity };

/** The layout of every screen: a header, a list and a detail pane. Adds navigation keys, overlays, help and prompts. */
export function Screen<Row>({ header, list, detail, bindings = [], textInput, onBack }: ScreenProps<Row>): ReactNode {
  const { exit } = useApp();
  const { columns, rows } = useWindowSize();
  const [prompt] = use(AppContext).prompts;
  const listRef = useRef<DOMElement>(null);
  const listMetrics = useBoxMetrics(listRef);
  const { width, height } = listMetrics.hasMeasured ? listMetrics : { width: columns, height: rows };

  const [overlayKey, setOverlayKey] = useState<string>();
  const help: Pane = { title: 'Help', render: () => <Help bindings={keymap} /> };
  const commands = [
    ...bindings,
    ...(textInput ? createEditingBindings(textInput) : []),
    bindKey('?', 'help', 'Show this help', help),
    // Ink itself exits on Ctrl-C.
    textInput
      ? bindKey('ctrl-c', 'quit', 'Quit')
      : bindKey('q', 'quit', 'Quit and print the report (also Ctrl-C)', () => exit()),
  ];
  const overlayAction = commands.find(({ keys }) => keys[0] === overlayKey)?.action;
  const overlay = typeof overlayAction === 'object' ? overlayAction : undefined;
  // The overlay closes when its binding disappears.
  if (overlayKey && !overlay) setOverlayKey(undefined);
  const pane = overlay ?? detail;
  const visibleList = overlay ? undefined : list;
  const scroll = useScroll(pane);

  const keymap = dropShadowedBindings([
    // Esc comes first, so that a narrow footer keeps its hint.
    ...bindings.filter(({ keys }) => keys[0] === 'escape'),
    ...(onBack ? [bindKey('escape', 'back', 'Go back', onBack)] : []),
    ...createNavigationBindings(visibleList, height, scroll, !textInput),
    ...commands,
  ]);
  const toggleOverlay = (key: string): void => setOverlayKey(key === overlayKey ? undefined : key);
  const activeKeymap = dropShadowedBindings([
    ...(overlay ? [bindKey('escape', 'back', '', () => setOverlayKey(undefined))] : []),
    ...keymap.map((binding) => (typeof binding.action === 'object' ? { ...binding, action: toggleOverlay } : binding)),
  ]);
  const hiddenRowCount = scroll.maxOffset - scroll.offset;

  if (prompt) return <PromptFrame header={header} prompt={prompt} />;
  return (
    <Frame
      header={header}
      status={pane && hiddenRowCount > 0 && `↓ ${hiddenRowCount} more (${textInput ? 'PgDn' : 'space'})`}
      bindings={activeKeymap}
      textInput={overlay ? undefined : textInput}
    >
      <SplitView
        rowCount={visibleList?.rows.length ?? 0}
        list={visibleList && <VirtualList ref={listRef} list={visibleList} width={width} height={height} />}
        detail={pane && <DetailPane pane={pane} scroll={scroll} />}
      />
    </Frame>
  );
}

function dropShadowedBindings(bindings: Binding[]): Binding[] {
  return bindings.filter((binding, index) => bindings.findIndex(({ keys }) => keys[0] === binding.keys[0]) === index);
}

/** The arrow keys move the selection of `list`, and the page keys scroll the pane. Each falls back to the other. */
function createNavigationBindings(
  list: List | undefined,
  listHeight: number,
  scroll: Scroll,
  hasLetterKeys: boolean,
): Binding[] {
  const moveBy = (delta: number): void => {
    if (!list) scroll.scrollBy(delta);
    else if (list.rows.length > 0)
      list.onSelect(Math.max(0, Math.min(list.rows.length - 1, list.selectedIndex + delta)));
  };
  return [
    {
      keys: ['up', 'down', 'k', 'j', 'home', 'end'],
      label: '↑↓',
      description: `Select a row or scroll${hasLetterKeys ? ' (also k and j)' : ''}; Home and End jump to the ends`,
      hint: list ? 'select' : 'scroll',
      action: (key) => moveBy(KEY_DELTAS[key] ?? 1),
    },
    {
      keys: ['pageUp', 'pageDown', 'b', ' '],
      label: 'PgUp PgDn',
      hint: false,
      description: `Scroll by one page${hasLetterKeys ? ' (also b and space)' : ''}`,
      action: (key) => {
        const direction = KEY_DELTAS[key] ?? 1;
        if (scroll.maxOffset > 0) scroll.scrollBy(direction * Math.max(1, scroll.height - 1));
        else moveBy(direction * listHeight);
      },
    },
  ];
}

/**
 * Puts `detail` below `list`, or next to it in a wide window. The split depends on `rowCount` and never on the content
 * of `detail`, so that the list keeps its size while the selection moves.
 */
function SplitView({ list, rowCount, detail }: { list: ReactNode; rowCount: number; detail: ReactNode }): ReactNode {
  const { columns } = useWindowSize();
  const border = useBorder();
  const isSplit = Boolean(list && detail);
  const isSideBySide = isSplit && columns >= MIN_SIDE_BY_SIDE_COLUMNS;
  const listLayout: BoxProps = isSideBySide
    ? { width: Math.floor(columns * LIST_WIDTH_RATIO), flexShrink: 0, marginRight: 1 }
    : {
        flexGrow: 1,
        flexBasis: Math.min(rowCount, PREFERRED_LIST_ROWS) + 1,
        maxHeight: isSplit ? rowCount + 1 : undefined,
      };
  const detailLayout: BoxProps = isSideBySide
    ? { flexBasis: 0, paddingLeft: 1, ...border, borderLeft: true }
    : { flexBasis: PREFERRED_DETAIL_ROWS + 1 };
  return (
    <Box flexDirection={isSideBySide ? 'row' : 'column'} flexGrow={1} flexBasis={0}>
      {list && (
        <Box flexDirection="column" {...listLayout}>
          {list}
        </Box>
      )}
      {detail && (
        <Box flexDirection="column" flexGrow={1} {...detailLayout}>
          {detail}
        </Box>
      )}
    </Box>
  );
}
