import { once } from 'node:events';
import { startSubprocess } from '../../../util/subprocess.ts';
import { createOutputCollector, type RemoteResult, type RemoteRunner } from '../remote-command.ts';
import type { StagedAttempt } from '../staged-attempt.ts';

/** The exit code for an error in ssh itself, as opposed to the remote command. */
export const SSH_ERROR_EXIT_CODE = 255;

/** Creates a runner that uses the ControlMaster at `controlPath`, so that a hardware key is touched only once. */
export function createMultiplexedRunner(
  attempt: StagedAttempt,
  controlPath: string,
  env: NodeJS.ProcessEnv,
): RemoteRunner {
  // If the socket is gone, ssh would connect directly; `ProxyCommand=false` prevents that.
  const options = ['-F', 'none', '-T', '-S', controlPath.replaceAll('%', '%%'), '-oProxyCommand=false', 'host'];
  return async (command, { keepStdinOpen, maxLength, timeoutMs, onOutput }) => {
    attempt.signal.throwIfAborted();
    const { child, stop: stopProcess } = startSubprocess('ssh', [...options, command], { env });
    if (!keepStdinOpen) child.stdin.end();
    const result: RemoteResult = { stdout: '', stderr: '', exitStatus: null };
    const appendOutput = createOutputCollector(result, maxLength);
    const stop = (stopReason: RemoteResult['stopReason']): void => {
      result.stopReason ??= stopReason;
      stopProcess();
      child.stdin.destroy();
      // The master process also keeps these pipes open.
      child.stdout.destroy();
      child.stderr.destroy();
    };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (text: string) => {
        const isWithinLimit = appendOutput(name, text);
        onOutput?.(result, { endInput: () => undefined, stop: () => stop('stopped') });
        if (!isWithinLimit) stop('too-long');
      });
    }
    const timeoutTimer = timeoutMs === undefined ? undefined : setTimeout(stop, timeoutMs, 'timeout');
    try {
      const [exitStatus] = await attempt.waitFor(once(child, 'close'));
      return { ...result, exitStatus };
    } finally {
      clearTimeout(timeoutTimer);
      stop('stopped');
    }
  };
}
