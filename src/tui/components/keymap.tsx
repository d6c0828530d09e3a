import { Box } from 'ink';
import type { ReactNode } from 'react';
import { STATUS_LABELS } from '../../reporters/labels.ts';
import { createSpan, measureMaxWidth, type Style } from '../../reporters/line.ts';
import type { KeyEvent } from '../hooks/keyboard.ts';
import type { Pane } from './detail-pane.tsx';
import { Cell } from './list.tsx';
import { Label } from './text.tsx';

/** An entry of a screen's keymap. Input handling, the footer and the help all read it. */
export interface Binding {
  /** The key names of `InputEvent`: the primary key, then its aliases. */
  keys: string[];
  /** How the footer and the help show `keys`. */
  label: string;
  /** The binding's name in the footer. Without one, the footer omits it. */
  hint: string | false | undefined;
  /** The binding's line in the help. If it is empty, the help omits it. */
  description: string;
  /** A key handler, or an overlay that the key toggles in front of the screen's list and detail pane. */
  action?: ((key: string, event: KeyEvent) => unknown) | Pane;
}

/** A text field that receives pasted text, and each printable key that is not the primary key of a binding. */
export interface TextInput {
  value: string;
  onChange(value: string): void;
}

/** The last hints, usually help and quit, stay visible in a narrow window. */
const PINNED_HINT_COUNT = 2;

export function bindKey(key: string, hint: Binding['hint'], description: string, action?: Binding['action']): Binding {
  return { keys: [key], label: key === 'escape' ? 'esc' : key, hint, description, action };
}

export function createEditingBindings({ value, onChange }: TextInput, clearHint?: string): Binding[] {
  const deleteLastGrapheme = (): void =>
    onChange(value.slice(0, [...new Intl.Segmenter().segment(value)].at(-1)?.index ?? 0));
  return [
    bindKey('backspace', false, '', deleteLastGrapheme),
    bindKey('ctrl-u', clearHint, 'Clear the input', () => onChange('')),
  ];
}

/** The footer. Hints that do not fit wrap to a second row, which is clipped. */
export function KeyHints({ bindings }: { bindings: Binding[] }): ReactNode {
  const hints = bindings
    .filter(({ hint }) => hint)
    .map(({ label, hint }) => (
      <Box key={label} flexShrink={0} paddingX={1}>
        <Label>{[createSpan(label, 'bold', 'cyan'), createSpan(` ${hint}`)]}</Label>
      </Box>
    ));
  return (
    <>
      <Box flexGrow={1} flexBasis={0} flexWrap="wrap" overflow="hidden">
        {hints.slice(0, -PINNED_HINT_COUNT)}
      </Box>
      {hints.slice(-PINNED_HINT_COUNT)}
    </>
  );
}

/** The description of each of `bindings`, then the legend of the status marks. */
export function Help({ bindings }: { bindings: Binding[] }): ReactNode {
  const termWidth = measureMaxWidth(bindings.map(({ label }) => label));
  const renderEntry = (term: string, style: Style, description: string): ReactNode => (
    <Box key={term}>
      <Cell width={termWidth}>{[createSpan(term, style)]}</Cell>
      <Label wrap="wrap">{description}</Label>
    </Box>
  );
  return (
    <>
      {bindings.map(({ label, description }) => description !== '' && renderEntry(label, 'bold', description))}
      <Box height={1} />
      {Object.values(STATUS_LABELS).map(({ mark, style, meaning }) => renderEntry(mark, style, meaning))}
    </>
  );
}
