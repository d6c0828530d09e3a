export interface Question {
  text: string;
  /** The answer is not echoed. */
  isSecret: boolean;
  /** The previous answer to this question was wrong. */
  isRetry?: boolean;
}

export type Prompter = (question: Question) => Promise<string>;

/** Wraps `ask` so that each question is asked once per run, unless it is marked `isRetry`. */
export function memoizePrompter(ask: Prompter): Prompter {
  const answers = new Map<string, Promise<string>>();
  return (question) => {
    const answer = (question.isRetry ? undefined : answers.get(question.text)) ?? ask(question);
    answers.set(question.text, answer);
    return answer;
  };
}

export function isYes(answer: string): boolean {
  return /^y(es)?$/i.test(answer.trim());
}
