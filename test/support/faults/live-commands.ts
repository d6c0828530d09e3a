import { runExternalQuery } from '../../../src/actions/external.ts';
import { followUpOnLog } from '../../../src/actions/log/follow-up.ts';
import { waitForHost } from '../../../src/actions/wait/index.ts';
import { CALLER_IP, IMAGE_USER } from '../../../src/cli/demo/account.ts';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import { LOOPBACK } from '../../../src/cli/demo/loopback.ts';
import { parseExternalQuery } from '../../../src/cli/runs/external.ts';
import type { Report } from '../../../src/model/report.ts';
import { diagnoseLog } from '../../../src/rules/log/index.ts';
import { readLog } from '../../../src/sources/logs/read.ts';
import { createScratchDirectory } from '../cli.ts';
import { writeKeyFile } from '../key-file.ts';

export const key = generateDemoKey();
export const users = { [IMAGE_USER]: [key.publicKey] };
export const keyPath = writeKeyFile(key);
/** Contains no Terraform configuration. */
const emptyDirectory = createScratchDirectory();

export interface LiveCommandOptions {
  target: string;
  port: number;
  env: Record<string, string>;
  timeoutMs: number;
  /** Omits --source, so that the caller's IP comes from the IP address service. */
  shouldDetectSource?: boolean;
}

function buildFlags({ port, env, timeoutMs, shouldDetectSource }: LiveCommandOptions) {
  const source = shouldDetectSource ? undefined : CALLER_IP;
  return { port, env, timeoutMs, source, user: IMAGE_USER, identities: [keyPath], probe: true, dir: emptyDirectory };
}

/** The commands that diagnose a live host. Each returns its report on the host's current state. */
export const LIVE_COMMANDS: Record<string, (options: LiveCommandOptions) => Promise<Report>> = {
  wait: async (options) =>
    (await waitForHost({ ...buildFlags(options), target: options.target }, { graceMs: 0 })).report,
  async external(options) {
    const { port, timeoutMs, source, user, env } = buildFlags(options);
    // `external` counts its timeout from the start of the process, which here is the test worker.
    const timeout = `${timeoutMs + Math.ceil(performance.now())}ms`;
    const query = { target: options.target, port: `${port}`, timeout, source, user, identity: keyPath };
    const { report, result } = await runExternalQuery(parseExternalQuery(JSON.stringify(query), env));
    return { ...report, verdict: result?.verdict as Report['verdict'] };
  },
  async log(options) {
    const line = `ssh: connect to host ${LOOPBACK} port ${options.port}: Connection timed out\n`;
    const evidence = await readLog([Buffer.from(line)], 'log');
    const followUpResult = await followUpOnLog(evidence, {
      offline: false,
      liveOptions: { ...buildFlags(options), allowedHosts: [LOOPBACK] },
    });
    // The failure in the log must be reported whatever the result of the live diagnosis.
    const { verdict, findings } = diagnoseLog(evidence, followUpResult);
    if (verdict !== 'fail' || !findings.some(({ code }) => code === 'log-timeout'))
      throw new Error('The report is missing the log-timeout failure.');
    if (!followUpResult.liveChecks[0]) throw new Error(followUpResult.skippedChecks[0]?.reason);
    return followUpResult.liveChecks[0].report;
  },
};
