import { useApp } from 'ink';
import { useEffect, useEffectEvent, useRef } from 'react';
import type { Prompter } from '../../util/prompt.ts';
import { usePrompt } from './app-state.ts';

export interface TaskHooks {
  signal: AbortSignal;
  ask: Prompter;
}

type Task = (hooks: TaskHooks) => Promise<void>;

/** Returns a function that exits the app with `error`, which the command then reports. */
export function useExitWithError(): (error: unknown) => void {
  const { exit } = useApp();
  return (error) => exit(error instanceof Error ? error : new Error(String(error)));
}

/**
 * Returns a function that runs a task in the background. A task is aborted when the next one starts or the component
 * unmounts. An error that it throws before then exits the app.
 */
export function useTask(): (task: Task) => void {
  const showPrompt = usePrompt();
  const exitWithError = useExitWithError();
  const controllerRef = useRef<AbortController>(undefined);
  useEffect(() => () => controllerRef.current?.abort(), []);

  return (task) => {
    controllerRef.current?.abort();
    controllerRef.current = new AbortController();
    const { signal } = controllerRef.current;
    const completion = new AbortController();
    const promptSignal = AbortSignal.any([signal, completion.signal]);
    const promptUser: Prompter = async (question) => {
      const response = await showPrompt(question, { signal: promptSignal });
      promptSignal.throwIfAborted();
      // Esc gives an empty response, as Enter does at OpenSSH's prompts.
      return response ?? '';
    };
    task({ signal, ask: promptUser })
      .catch((error) => signal.aborted || exitWithError(error))
      .finally(() => completion.abort());
  };
}

/** Calls `callback` once, after the first render. */
export function useOnMount(callback: () => void): void {
  const onMount = useEffectEvent(callback);
  useEffect(() => void onMount(), []);
}
