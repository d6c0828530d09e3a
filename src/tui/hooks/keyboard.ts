import { type Key, useInput, usePaste } from 'ink';
import { type RefObject, useEffect, useRef, useState } from 'react';

/** Longer than the usual delays before a held key repeats: 500 ms on macOS and Windows, and 660 ms on X11. */
const KEY_REPEAT_WINDOW_MS = 1000;
/** Without bracketed paste, pasted text arrives as keys, in chunks that follow each other faster than a person types. */
const MIN_KEY_INTERVAL_MS = 20;

export interface KeyEvent {
  /** A character, a value of `KEY_NAMES`, `enter` or `ctrl-x`. */
  key: string;
  /** The value of `performance.now()` on arrival. */
  receivedAt: number;
  /** False if the key may be a part of pasted text, or a repeat of a held key. */
  isSingleKeystroke: boolean;
}

type InputEvent = KeyEvent | { pastedText: string };
export type InputHandler = (event: InputEvent) => void;
export type InputHandlerRef = RefObject<InputHandler | undefined>;

const KEY_NAMES: Partial<Record<keyof Key, string>> = {
  upArrow: 'up',
  downArrow: 'down',
  leftArrow: 'left',
  rightArrow: 'right',
  pageUp: 'pageUp',
  pageDown: 'pageDown',
  home: 'home',
  end: 'end',
  escape: 'escape',
  tab: 'tab',
  backspace: 'backspace',
  delete: 'backspace',
};
const CONTROL_KEY_NAMES: Record<string, string> = { '\r': 'enter', '\n': 'enter', '\t': 'tab' };

/** Splits `input` into key names. Keys that are typed quickly arrive as one string. */
function parseKeys(input: string, flags: Key): string[] {
  const namedKey = Object.entries(KEY_NAMES).find(([flag]) => flags[flag as keyof Key]);
  if (namedKey) return [namedKey[1]];
  if (flags.ctrl) return [`ctrl-${input}`];
  return [...input.replaceAll('\r\n', '\r')].map(
    (character) =>
      CONTROL_KEY_NAMES[character] ??
      (character < ' ' ? `ctrl-${String.fromCharCode(character.charCodeAt(0) + 0x60)}` : character),
  );
}

/**
 * Reads the keyboard, and delivers one event per render to the handler in the returned ref. Each event therefore sees
 * the state that the previous one left, even if that one opened another screen.
 */
export function useInputQueue(): InputHandlerRef {
  const handlerRef = useRef<InputHandler>(undefined);
  const [queue, setQueue] = useState<InputEvent[]>([]);
  const enqueue = (events: InputEvent[]): void => setQueue((pending) => [...pending, ...events]);
  const lastKeyRef = useRef<KeyEvent>(undefined);
  useInput((input, flags) => {
    const keys = parseKeys(input, flags);
    const receivedAt = performance.now();
    const lastKey = lastKeyRef.current;
    const minIntervalMs = lastKey?.key === keys[0] ? KEY_REPEAT_WINDOW_MS : MIN_KEY_INTERVAL_MS;
    const isSingleKeystroke = keys.length === 1 && (!lastKey || receivedAt - lastKey.receivedAt >= minIntervalMs);
    const events = keys.map((key) => ({ key, receivedAt, isSingleKeystroke }));
    lastKeyRef.current = events.at(-1) ?? lastKey;
    enqueue(events);
  });
  usePaste((text) => enqueue([{ pastedText: text.replace(/[\r\n]+$/, '').replace(/[\r\n]+/g, ' ') }]));

  const [nextEvent] = queue;
  useEffect(() => {
    if (!nextEvent) return;
    // Deferred, because React limits the depth of updates that effects trigger.
    const immediate = setImmediate(() => {
      handlerRef.current?.(nextEvent);
      setQueue((pending) => pending.slice(1));
    });
    return () => clearImmediate(immediate);
  }, [nextEvent]);
  return handlerRef;
}
