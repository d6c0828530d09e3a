import type { TunnelError } from '../../../model/tunnel.ts';
import type { Environment } from '../../../util/environment.ts';
import type { AwsSession } from '../../aws/index.ts';
import type { Transport } from '../transport/direct.ts';
import { createSubprocessTransport } from '../transport/proxy-command.ts';
import { failTunnel, loadTunnelCredentials } from './errors.ts';

/** The first match for the output of the AWS CLI or the Session Manager plugin applies. */
const ERROR_PATTERNS: [RegExp, TunnelError['kind']][] = [
  [/^spawn aws E/, 'no-cli'],
  [/SessionManagerPlugin is not found/, 'no-plugin'],
  [/TargetNotConnected|InvalidTarget/, 'agent-offline'],
  [/AccessDenied|not authorized to perform/, 'denied'],
  [/ExpiredToken|UnrecognizedClient|InvalidSignature|InvalidClientTokenId/, 'credentials'],
  [/Throttling|Rate exceeded/, 'busy'],
  [
    /Could not connect to the endpoint|Connect timeout on endpoint|SSL validation failed|connect to proxy/,
    'unreachable',
  ],
  [/destination port failed|connection refused|dial tcp (localhost|127\.0\.0\.1|\[::1\])/i, 'no-answer'],
];
const SESSION_STARTED = /Starting session with SessionId: \S*/;
const SESSION_ENDED = /Exiting session with sessionId: \S*/;
/** A session's URL contains its token. */
const STREAM_URL = /wss:\/\/\S+/g;

function parseCliError(output: string, hasTimedOut: boolean): TunnelError {
  const detail = output.replace(SESSION_STARTED, '').replace(SESSION_ENDED, '').replace(STREAM_URL, 'its URL').trim();
  const matchedKind = ERROR_PATTERNS.find(([pattern]) => pattern.test(output))?.[1];
  if (matchedKind) return { kind: matchedKind, detail };
  if (SESSION_STARTED.test(output) && !detail)
    return { kind: 'no-answer', detail: 'the session started and carried nothing' };
  return hasTimedOut
    ? { kind: 'unprepared', detail: `aws ssm start-session gave no connection in time (${detail})` }
    : { kind: 'rejected', detail };
}

/** Creates a transport over `aws ssm start-session`. */
export function createSsmTransport(
  { instanceId, region, port }: { instanceId: string; region: string; port: number },
  session: AwsSession,
  env: Environment,
): Transport {
  const documentArguments = ['--document-name', 'AWS-StartSSHSession', '--parameters', `portNumber=${port}`];
  const command = ['aws', 'ssm', 'start-session', '--target', instanceId, ...documentArguments, '--region', region];
  return async (attempt) => {
    attempt.pauseBeforeStage('tcp');
    // Pass the resolved credentials, so that the CLI does not assume a role again or prompt for an MFA code on the SSH
    // stream.
    const { accessKeyId, secretAccessKey, sessionToken } = await loadTunnelCredentials(attempt, session);
    const { profile, isProfileExplicit } = session.settings;
    const cliEnv = {
      ...env,
      ...(isProfileExplicit && { AWS_PROFILE: profile.value, AWS_DEFAULT_PROFILE: undefined }),
      AWS_ACCESS_KEY_ID: accessKeyId,
      AWS_SECRET_ACCESS_KEY: secretAccessKey,
      AWS_SESSION_TOKEN: sessionToken,
      AWS_SECURITY_TOKEN: undefined,
      AWS_CREDENTIAL_EXPIRATION: undefined,
      AWS_CLI_AUTO_PROMPT: 'off',
    };
    const onFailure = (output: string, hasTimedOut: boolean): void => {
      const { kind, detail } = parseCliError(output, hasTimedOut);
      failTunnel(attempt, kind, detail);
    };
    return createSubprocessTransport(command, cliEnv, onFailure)(attempt);
  };
}
