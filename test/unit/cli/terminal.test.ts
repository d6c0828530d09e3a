import { PassThrough } from 'node:stream';
import { expect, test, vi } from 'vitest';
import { createTerminalPrompt } from '../../../src/cli/terminal.ts';
import { memoizePrompter } from '../../../src/util/prompt.ts';

/** Creates a prompter on a fake terminal, and calls `simulateInput` after the prompt is written. */
function createPrompter(simulateInput: (input: PassThrough) => unknown) {
  const input = Object.assign(new PassThrough(), { isTTY: true });
  const output = new PassThrough().once('data', () => setImmediate(simulateInput, input));
  return createTerminalPrompt(input, output)!;
}

test.each([true, false])('returns the entered line (isSecret: %s)', async (isSecret) => {
  expect(await createPrompter((input) => input.write('yes\n'))({ text: 'Sure?', isSecret })).toBe('yes');
});

test('returns an empty string for Ctrl-D at a secret prompt', async () => {
  expect(await createPrompter((input) => input.write('\x04'))({ text: 'Passphrase:', isSecret: true })).toBe('');
});

test.each<[string, (input: PassThrough) => unknown]>([
  ['is closed', (input) => input.end()],
  ['fails', (input) => input.destroy(new Error('read EIO'))],
])('returns an empty string for this and later prompts when the input %s', async (_, simulateInput) => {
  const ask = createPrompter(simulateInput);
  expect([await ask({ text: 'Sure?', isSecret: false }), await ask({ text: 'Code:', isSecret: true })]).toEqual([
    '',
    '',
  ]);
});

test('memoizePrompter repeats a prompt only when isRetry is set', async () => {
  const ask = memoizePrompter(vi.fn().mockResolvedValueOnce('typo').mockResolvedValueOnce('right'));
  const question = { text: 'Passphrase:', isSecret: true };
  const responses = [question, question, { ...question, isRetry: true }, question].map(ask);
  expect(await Promise.all(responses)).toEqual(['typo', 'typo', 'right', 'right']);
});
