import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import type { Report } from '../../src/model/report.ts';
import { buildIsolatedEnv, LAUNCHER_PATH } from './cli.ts';

export function listPhases(stderr: string) {
  const phases = [...stderr.matchAll(/^ *[\d.]+ s {2}([^:]+):/gm)].map((match) => match[1]);
  return phases.filter((phase, index) => phase !== phases[index - 1]);
}

export function listReportCodes({ findings }: Pick<Report, 'findings'>) {
  return findings.map(({ code }) => code);
}

/** Starts `sshwhy wait` with `args`, which must include --json, so that a test can change the target between phases. */
export function startWait(args: string[], env: Record<string, string | undefined> = {}) {
  const child = spawn(process.execPath, [LAUNCHER_PATH, 'wait', '--timeout', '80s', ...args], {
    env: buildIsolatedEnv(env),
  });
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (chunk) => {
    stderr += chunk;
  });
  const result = Promise.all([text(child.stdout), once(child, 'close')]).then(([stdout, [status]]) => ({
    status,
    stderr,
    json: JSON.parse(stdout),
  }));
  return {
    result,
    async waitForPhase(phase: string) {
      while (!listPhases(stderr).includes(phase)) {
        const event = await Promise.race([once(child.stderr, 'data'), result]);
        if ('json' in event)
          throw new Error(`The command exited before phase "${phase}":\n${stderr}${JSON.stringify(event.json)}`);
      }
    },
  };
}
