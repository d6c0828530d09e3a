import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import type { ConnectionAttempt, LoginAttempt } from '../../../model/probe.ts';
import { runSubprocess, startSubprocess } from '../../../util/subprocess.ts';
import { createTempDirectory } from '../../../util/temp-directory.ts';
import type { ClientSettings } from '../client.ts';
import { getAlgorithmKeyType } from '../config/algorithms.ts';
import { abandonOnOutputLimit, hasCommandMarker, MARKER_COMMAND, toCommandResult } from '../exec/command.ts';
import { acquireLoginPermit, getDenialTracker } from '../lockout/denials.ts';
import type { AfterLogin } from '../probe.ts';
import {
  createOutputCollector,
  HEARTBEAT_MS,
  MAX_MISSED_HEARTBEATS,
  MAX_REMOTE_OUTPUT_LENGTH,
} from '../remote-command.ts';
import type { StagedAttempt } from '../staged-attempt.ts';
import { needsCertificateCheck } from './fallback.ts';
import { createMultiplexedRunner, SSH_ERROR_EXIT_CODE } from './multiplexing.ts';
import { STAGE_TIMEOUT_MS, VerboseLogParser } from './verbose-log.ts';

const VERIFIED_HOST_ALIAS = 'sshwhy-vetted-host';

/**
 * Options that disable prompts and side effects. ssh keeps the first value of each option, so these override
 * ssh_config.
 */
const SAFETY_OPTIONS = [
  'BatchMode=yes',
  'ForwardAgent=no',
  'ForwardX11=no',
  'ClearAllForwardings=yes',
  'Tunnel=no',
  'ControlMaster=no',
  'ControlPath=none',
  'PermitLocalCommand=no',
  'RemoteCommand=none',
  'RequestTTY=no',
  'AddKeysToAgent=no',
  'UpdateHostKeys=no',
  'ConnectionAttempts=1',
  'FingerprintHash=sha256',
];
/** OpenSSH before 8.7 rejects these options, and does not need them. */
const FOREGROUND_FLAGS = ['-oForkAfterAuthentication=no', '-oSessionType=default', '-oStdinNull=no'];

interface SystemSshRequest {
  settings: ClientSettings;
  user: string;
  env: NodeJS.ProcessEnv;
  /** The built-in client's attempt, which hit one of its limitations. */
  previousAttempt: ConnectionAttempt;
  afterLogin?: AfterLogin;
}

/** Runs `attempt` with the system `ssh`, and ends it. A failure that the ssh log does not explain is `abandoned`. */
export async function probeWithSystemSsh(attempt: StagedAttempt, request: SystemSshRequest): Promise<void> {
  const { settings, user, previousAttempt } = request;
  const { record } = attempt;
  const denials = getDenialTracker(settings.hostName.value, settings.port.value);
  const login: LoginAttempt = { user, methods: [], offeredKeys: [] };
  const { negotiation, hostKey, hostTrust } = previousAttempt;
  Object.assign(record, { bySystemSsh: true, negotiation, hostKey, hostTrust });
  attempt.onEnd(() => {
    denials.recordAttempt(record);
    // ssh gets no password, so the previous attempt's password result still applies. It was already counted there.
    if (login.password) login.password = previousAttempt.login?.password ?? login.password;
  });
  try {
    const { clientOrder = [], unsupportedIdentities = [] } = previousAttempt.login ?? {};
    const offer = { keyCount: clientOrder.length + unsupportedIdentities.length, hasPassword: false };
    const releaseReservation = await acquireLoginPermit(attempt, login, denials, offer, previousAttempt);
    delete record.login; // Restored when ssh reaches the login stage.
    attempt.enterStage('dns', STAGE_TIMEOUT_MS);
    await runSsh(attempt, request, new VerboseLogParser(attempt, login), releaseReservation);
  } catch (error) {
    if (!attempt.signal.aborted) throw error;
  } finally {
    attempt.end('abandoned');
  }
}

/**
 * Returns options that restrict ssh to the verified host key, or else to known_hosts. ssh adds a new host to the first
 * file, which is created in `tempDirectory`.
 */
function prepareHostKeyOptions(tempDirectory: string, { settings, previousAttempt }: SystemSshRequest): string[] {
  const tempKnownHostsPath = join(tempDirectory, 'known_hosts');
  const verifiedKey =
    previousAttempt.login && !needsCertificateCheck(previousAttempt) && previousAttempt.hostKey?.publicKey;
  writeFileSync(tempKnownHostsPath, verifiedKey ? `${VERIFIED_HOST_ALIAS} ${verifiedKey}\n` : '');
  // An explicit HostKeyAlgorithms in ssh_config could otherwise select a key of another type.
  const verifiedKeyAlgorithms = settings.algorithms?.hostKey.filter(
    (name) => getAlgorithmKeyType(name) === previousAttempt.hostKey?.type,
  );
  const files = [tempKnownHostsPath, ...(verifiedKey ? [] : settings.knownHostsFiles)];
  return [
    `UserKnownHostsFile=${files.map((file) => JSON.stringify(file.replaceAll('%', '%%'))).join(' ')}`,
    `StrictHostKeyChecking=${verifiedKey || settings.strictHostKeyChecking === 'yes' ? 'yes' : 'accept-new'}`,
    ...(verifiedKey ? [`HostKeyAlias=${VERIFIED_HOST_ALIAS}`] : []),
    ...(verifiedKey && verifiedKeyAlgorithms?.length ? [`HostKeyAlgorithms=${verifiedKeyAlgorithms.join()}`] : []),
    ...(previousAttempt.unsupportedKeyword === 'CheckHostIP' ? [] : ['CheckHostIP=no']),
  ];
}

/**
 * Returns options that let later commands reuse this login through `controlPath`, which must be in a private directory.
 */
function buildControlMasterOptions(controlPath: string): string[] {
  return [
    'ControlMaster=yes',
    `ControlPath=${JSON.stringify(controlPath.replaceAll('%', '%%'))}`,
    'ControlPersist=no',
    `ServerAliveInterval=${HEARTBEAT_MS / 1000}`,
    `ServerAliveCountMax=${MAX_MISSED_HEARTBEATS}`,
  ];
}

async function runSsh(
  attempt: StagedAttempt,
  request: SystemSshRequest,
  log: VerboseLogParser,
  onLoggedIn: () => void,
): Promise<void> {
  const { settings, user } = request;
  const env = { ...request.env, SSH_ASKPASS_REQUIRE: 'never' };
  const flagCheck = runSubprocess('ssh', ['-F', 'none', '-G', ...FOREGROUND_FLAGS, 'x'], {
    env,
    signal: attempt.signal,
  });
  const foregroundFlags = (await attempt.waitFor(flagCheck)).status === 0 ? FOREGROUND_FLAGS : [];
  const tempDirectory = createTempDirectory('sshwhy-');
  attempt.onEnd(tempDirectory.remove);
  const controlPath = join(tempDirectory.path, 's');
  // Windows' ssh cannot share a connection.
  const afterLogin = process.platform === 'win32' ? undefined : request.afterLogin;
  const options = [
    ...(afterLogin ? buildControlMasterOptions(controlPath) : []),
    ...SAFETY_OPTIONS,
    ...prepareHostKeyOptions(tempDirectory.path, request),
  ];
  // cat keeps the session open until stdin closes.
  const command = `${MARKER_COMMAND}${afterLogin ? '; cat' : ''}`;
  const flags = [...options.map((option) => `-o${option}`), ...foregroundFlags];
  const args = ['-v', '-k', '-l', user, ...flags, ...(settings.sshArguments ?? []), command];
  const { child, stop } = startSubprocess('ssh', args, { env });
  attempt.onEnd(stop);
  if (!afterLogin) child.stdin.end();

  const output = { stdout: '', stderr: '' };
  const appendOutput = createOutputCollector(output);
  let receivedBytes = 0;
  const countBytes = (chunk: Buffer): void => {
    receivedBytes += chunk.length;
    if (receivedBytes > MAX_REMOTE_OUTPUT_LENGTH) abandonOnOutputLimit(attempt);
  };
  const markerPromise = new Promise<[null]>((resolve) => {
    child.stdout.on('data', countBytes).on('data', (chunk: Buffer) => {
      appendOutput('stdout', chunk.toString());
      if (afterLogin && hasCommandMarker(output.stdout)) setImmediate(resolve, [null]);
    });
  });
  const lines = createInterface({ input: child.stderr.on('data', countBytes) }).on('line', (line) =>
    log.parseLine(line),
  );
  const closePromise = once(child, 'close').catch(() => [SSH_ERROR_EXIT_CODE]);
  const [status] = await attempt.waitFor(Promise.race([closePromise, markerPromise]));
  if (attempt.stage !== 'command') return;
  onLoggedIn();

  const { otherOutput } = toCommandResult({ ...output, exitStatus: status }, attempt.redactOutput);
  attempt.record.command = { exitStatus: status, otherOutput };
  if (!hasCommandMarker(output.stdout)) {
    if (status !== SSH_ERROR_EXIT_CODE) attempt.fail('exit-status', otherOutput || 'the command did not run');
    return;
  }
  if (afterLogin && status === null) {
    // ssh logs every multiplexed command, so the log would grow without limit.
    lines.close();
    child.stderr.off('data', countBytes).resume();
    void closePromise.then(() => attempt.fail('closed', 'the server closed the connection'));
    await afterLogin(attempt, createMultiplexedRunner(attempt, controlPath, env));
  }
  attempt.end('succeeded');
}
