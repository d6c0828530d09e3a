import { spawnSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';

/** Sends SIGTERM to a program that has run `hostScript` and registered a cleanup. Returns its output and exit cause. */
function runUntilSigterm(hostScript: string) {
  const script = `const { registerExitCleanup } = require('./src/util/exit-cleanup.ts');
    const print = (word) => require('fs').writeSync(1, word + ' ');
    const raiseSignal = () => process.kill(process.pid, 'SIGTERM');
    ${hostScript}
    registerExitCleanup(() => print('cleaned'));
    setTimeout(() => print('hung'), 20_000);
    raiseSignal();`;
  const { stdout, signal, status } = spawnSync(process.execPath, ['-e', script], { encoding: 'utf8' });
  return `${stdout}${signal ?? status}`;
}

describe.skipIf(process.platform === 'win32')('SIGTERM runs the cleanup in a host program', () => {
  test.for([
    { name: 'with no handler', hostScript: '', expected: 'cleaned SIGTERM' },
    {
      name: 'whose handler exits asynchronously',
      hostScript: `process.on('SIGTERM', () => setImmediate(() => (print('handler'), process.exit(7))))`,
      expected: 'handler cleaned 7',
    },
    {
      name: 'that handles only the first signal',
      hostScript: `process.once('SIGTERM', () => (print('handler'), raiseSignal()))`,
      expected: 'handler cleaned SIGTERM',
    },
    {
      name: 'whose handler acts only as the last listener',
      hostScript: `process.on('SIGTERM', function handler() {
        if (process.listenerCount('SIGTERM') > 1) return;
        print('handler');
        process.off('SIGTERM', handler);
        raiseSignal();
      })`,
      expected: 'handler cleaned SIGTERM',
    },
  ])('$name', ({ hostScript, expected }) => expect(runUntilSigterm(hostScript)).toBe(expected));
});
