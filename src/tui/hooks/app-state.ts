import { useStdout } from 'ink';
import {
  type Context,
  createContext,
  type Dispatch,
  use,
  useLayoutEffect,
  useState,
  useSyncExternalStore,
} from 'react';
import type { Question } from '../../util/prompt.ts';
import { runSubprocess } from '../../util/subprocess.ts';
import type { FixEntry, FixStore } from './fix-store.ts';
import type { InputHandler, InputHandlerRef, KeyEvent } from './keyboard.ts';

export interface Prompt extends Question {
  input: string;
  /** Why the previous response was rejected. */
  error?: string;
  /** Closes the prompt. `response` is `undefined` if it was canceled. */
  resolve(response: string | undefined): void;
}

/** The state that outlives a screen. */
interface AppState {
  /** Oldest first. The first prompt receives all input. */
  prompts: Prompt[];
  /** Replaces the footer until the next key. */
  notice?: string;
}

type AppAction =
  | { type: 'openPrompt'; prompt: Prompt }
  | { type: 'editPrompt'; input: string }
  | { type: 'closePrompt'; resolve: Prompt['resolve'] }
  | { type: 'setNotice'; notice: string | undefined };

export function reduceAppState(state: AppState, action: AppAction): AppState {
  const { prompts } = state;
  switch (action.type) {
    case 'openPrompt':
      return { ...state, prompts: [...prompts, action.prompt] };
    case 'editPrompt':
      return { ...state, prompts: prompts[0] ? prompts.with(0, { ...prompts[0], input: action.input }) : prompts };
    case 'closePrompt':
      return { ...state, prompts: prompts.filter(({ resolve }) => resolve !== action.resolve) };
    case 'setNotice':
      return action.notice === state.notice ? state : { ...state, notice: action.notice };
  }
}

interface AppContextValue extends AppState {
  dispatch: Dispatch<AppAction>;
  /** Ink's own color detection ignores `NO_COLOR`. */
  hasColor: boolean;
  inputHandlerRef: InputHandlerRef;
  fixStore: FixStore;
}

export const AppContext: Context<AppContextValue> = createContext({} as AppContextValue);

/** Makes `handler` the receiver of keyboard input. Only one mounted component may call this. */
export function useInputHandler(handler: InputHandler): void {
  const { inputHandlerRef } = use(AppContext);
  useLayoutEffect(() => {
    inputHandlerRef.current = handler;
  });
}

export function useNotice(): (notice: string) => void {
  const { dispatch } = use(AppContext);
  return (notice) => dispatch({ type: 'setNotice', notice });
}

export function useFixEntries(): FixEntry[] {
  const { fixStore } = use(AppContext);
  return useSyncExternalStore(fixStore.subscribe, fixStore.listEntries);
}

/** Returns a wrapper for a key handler that writes to AWS. It ignores a key that was pasted, held or typed ahead. */
export function useWriteGuard(): (write: () => void) => (key: string, event: KeyEvent) => void {
  const showNotice = useNotice();
  const [mountedAt] = useState(() => performance.now());
  return (write) =>
    (key, { isSingleKeystroke, receivedAt }) =>
      isSingleKeystroke && receivedAt > mountedAt
        ? write()
        : showNotice(`Ignored a pasted or held key. Wait a second, then press ${key} once.`);
}

interface PromptOptions {
  initialInput?: string;
  error?: string;
  /** Cancels the prompt. */
  signal?: AbortSignal;
}

type ShowPrompt = (question: Question, options?: PromptOptions) => Promise<string | undefined>;

/** Returns a function that opens a prompt, and resolves with the response or, if it is canceled, with `undefined`. */
export function usePrompt(): ShowPrompt {
  const { dispatch } = use(AppContext);
  return async (question, { initialInput = '', error, signal } = {}) => {
    if (signal?.aborted) return undefined;
    const response = Promise.withResolvers<string | undefined>();
    const cancel = (): void => resolve(undefined);
    const resolve: Prompt['resolve'] = (text) => {
      signal?.removeEventListener('abort', cancel);
      dispatch({ type: 'closePrompt', resolve });
      response.resolve(text);
    };
    signal?.addEventListener('abort', cancel);
    dispatch({ type: 'openPrompt', prompt: { ...question, input: initialInput, error, resolve } });
    return response.promise;
  };
}

/** Returns a function that copies `text` with OSC 52, which also works over SSH. Terminals send no acknowledgment. */
export function useClipboard(): (text: string) => void {
  const { stdout } = useStdout();
  return (text) => {
    stdout.write(`\x1b]52;c;${Buffer.from(text).toString('base64')}\x07`);
    // By default tmux drops an application's OSC 52, but sends its own for `load-buffer -w` (tmux 3.2 and later).
    if (process.env.TMUX) void runSubprocess('tmux', ['load-buffer', '-w', '-'], { input: text });
  };
}
