import { Box, useWindowSize } from 'ink';
import { type ReactNode, use } from 'react';
import { AppContext, useInputHandler } from '../hooks/app-state.ts';
import { FixStatus } from './fix-status.tsx';
import { type Binding, KeyHints, type TextInput } from './keymap.tsx';
import { Divider, Label } from './text.tsx';

interface FrameProps {
  header: ReactNode;
  /** The header is clipped to leave this many rows for `children`. */
  minBodyHeight?: number;
  /** Shown in the divider above the footer. */
  status?: string | false;
  /** In footer order. No key is bound twice. */
  bindings: Binding[];
  textInput?: TextInput;
  children: ReactNode;
}

const FOOTER_HEIGHT = 2;

/** Fills the window with a header, a body and a footer, and handles keyboard input. */
export function Frame({ header, minBodyHeight = 0, status, bindings, textInput, children }: FrameProps): ReactNode {
  const { columns, rows } = useWindowSize();
  const { notice, dispatch } = use(AppContext);
  const maxHeaderHeight = Math.max(0, rows - FOOTER_HEIGHT - minBodyHeight);

  useInputHandler((event) => {
    dispatch({ type: 'setNotice', notice: undefined });
    if ('pastedText' in event) return textInput?.onChange(textInput.value + event.pastedText);
    const { key } = event;
    const isText = textInput && [...key].length === 1 && !bindings.some(({ keys }) => keys[0] === key);
    if (isText) return textInput.onChange(textInput.value + key);
    const action = bindings.find(({ keys }) => keys.includes(key))?.action;
    if (typeof action === 'function') action(key, event);
  });

  return (
    <Box flexDirection="column" width={columns} height={rows} overflow="hidden">
      <Box flexDirection="column" flexShrink={0} maxHeight={maxHeaderHeight} overflow="hidden">
        <Box flexDirection="column" flexShrink={0} paddingLeft={1}>
          <FixStatus />
          {header}
        </Box>
      </Box>
      <Box flexDirection="column" flexGrow={1} flexBasis={0} overflow="hidden">
        {children}
      </Box>
      <Divider status={status} />
      <Box flexShrink={0} height={1}>
        {notice ? <Label styles={['bold']}>{` ${notice}`}</Label> : <KeyHints bindings={bindings} />}
      </Box>
    </Box>
  );
}
