import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';

// Older Node releases garbage-collected such a signal, which then never aborted. The product's timeouts need the fix.
test('a timeout signal that only a combined signal refers to survives garbage collection', async () => {
  setFlagsFromString('--expose-gc');
  const combined = AbortSignal.any([AbortSignal.timeout(300), new AbortController().signal]);
  const aborted = once(combined, 'abort');
  await setImmediate();
  runInNewContext('gc')();
  await aborted;
  expect(combined.reason.name).toBe('TimeoutError');
});
