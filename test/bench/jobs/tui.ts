import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createElement } from 'react';
import { join } from 'shlex';
import { PickerScreen } from '../../../src/tui/picker/screen.tsx';
import { buildIsolatedEnv, LAUNCHER_PATH } from '../../support/cli.ts';
import { KEYS, renderTui } from '../../support/render-tui.ts';
import { serveDemo } from '../api.ts';
import { createAwsCliBaseline } from '../aws-cli.ts';
import { formatInputSize } from '../command.ts';
import { type BenchmarkCandidate, GROWTH_GOAL, type Job, type JobContext } from '../harness.ts';

const TYPED_KEYS = [...'web-1', ...KEYS.backspace.repeat(5)];

/** Times the command on a pseudo-terminal until its output contains `text`. */
function runUntilOutput(
  text: string,
  args: string[],
  env: Record<string, string | undefined>,
): BenchmarkCandidate['run'] {
  return async ({ stop }) => {
    const line = `stty cols 80 rows 24; exec ${join([process.execPath, LAUNCHER_PATH, ...args])}`;
    const terminal = spawn('script', ['-qc', line, '/dev/null'], { env: buildIsolatedEnv({ ...env, TERM: 'xterm' }) });
    const closed = once(terminal, 'close');
    let screen = '';
    for await (const chunk of terminal.stdout.iterator({ destroyOnReturn: false })) {
      screen += chunk;
      if (screen.includes(text)) break;
    }
    stop();
    if (!screen.includes(text)) throw new Error(`The output does not contain "${text}":\n${screen}`);
    terminal.stdout.resume();
    terminal.stdin.write(KEYS.ctrlC);
    await closed;
  };
}

/** Times typing in a picker of `rowCount` rows, from each key until rendering is idle. */
async function createTypingCandidate(rowCount: number, { defer }: JobContext): Promise<BenchmarkCandidate> {
  const rows = Array.from({ length: rowCount }, (_, index) => ({
    id: `i-${index.toString(16).padStart(17, '0')}`,
    name: `web-1${index}`,
    state: 'running',
    address: `10.0.${index >> 8}.${index & 255}`,
  }));
  const picker = createElement(PickerScreen, {
    initialScope: {},
    listInstances: async (_scope, { onPage }) => onPage(rows),
    listProfiles: async () => [],
    renderDiagnosis: () => null,
  });
  const { press, readFrame, unmount } = renderTui(picker, { hasColor: true });
  defer(unmount);
  await readFrame();
  return {
    name: `${TYPED_KEYS.length} keys, ${formatInputSize(rowCount, 'rows')}`,
    run: async () => void (await press(...TYPED_KEYS)),
  };
}

const job: Job = async function* (context) {
  const { target, port, env } = await serveDemo('healthy', context);
  yield {
    title: 'one instance, on a terminal',
    baseline: createAwsCliBaseline(env, target),
    candidates: [
      { name: 'The first frame', goals: { ms: 300 }, run: runUntilOutput(target, [target, '-p', port], env) },
      { name: 'The verdict, with login', goals: { ratio: 1.4 }, run: runUntilOutput('OK', [target, '-p', port], env) },
    ],
  };
  yield {
    title: 'ten times the rows in the picker',
    baseline: await createTypingCandidate(1000, context),
    candidates: [{ ...(await createTypingCandidate(10_000, context)), goals: { ratio: GROWTH_GOAL } }],
  };
};

export default job;
