import { Box } from 'ink';
import { type ReactNode, use } from 'react';
import { createSpan } from '../../reporters/line.ts';
import { AppContext, type Prompt } from '../hooks/app-state.ts';
import { Frame } from './frame.tsx';
import { bindKey, createEditingBindings, type TextInput } from './keymap.tsx';
import { Divider, ErrorMessage, Label, Paragraphs } from './text.tsx';

/** The divider, a question of two rows, the input field and its margins. */
const MIN_PROMPT_HEIGHT = 6;

/** Shows `prompt` below a screen's `header`. A long question loses its first rows, so that the field stays visible. */
export function PromptFrame({ header, prompt }: { header: ReactNode; prompt: Prompt }): ReactNode {
  const { dispatch } = use(AppContext);
  const { text, isSecret, input, error, resolve } = prompt;
  const textInput: TextInput = { value: input, onChange: (value) => dispatch({ type: 'editPrompt', input: value }) };
  const bindings = [
    bindKey('enter', 'continue', '', () => resolve(input)),
    bindKey('escape', 'cancel', '', () => resolve(undefined)),
    ...createEditingBindings(textInput, 'clear'),
    bindKey('ctrl-c', 'quit', ''),
  ];
  return (
    <Frame header={header} minBodyHeight={MIN_PROMPT_HEIGHT} bindings={bindings} textInput={textInput}>
      <Divider />
      <Box flexDirection="column" justifyContent="flex-end" paddingX={1} overflow="hidden">
        <Box flexDirection="column" flexShrink={0}>
          <Paragraphs text={`${text.trim()}\n`} />
          <Label wrap="hard">{[createSpan('> ', 'bold'), createSpan(isSecret ? '' : input), createSpan('█')]}</Label>
        </Box>
      </Box>
      <Box flexDirection="column" flexGrow={1} flexBasis={0} paddingX={1} overflow="hidden">
        <Box flexDirection="column" flexShrink={0} marginTop={1}>
          {isSecret && <Label styles={['dim']}>Input is hidden.</Label>}
          {error && <ErrorMessage message={error} />}
        </Box>
      </Box>
    </Frame>
  );
}

interface FilterFieldProps {
  value: string;
  placeholder: string;
  isEditing?: boolean;
}

export function FilterField({ value, placeholder, isEditing = true }: FilterFieldProps): ReactNode {
  const cursor = createSpan(isEditing ? '█' : '');
  return (
    <Label>
      {[createSpan('Filter: ', 'bold'), createSpan(value), cursor, createSpan(value ? '' : ` ${placeholder}`, 'dim')]}
    </Label>
  );
}
