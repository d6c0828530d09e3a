import { SSH_PORT } from '../../../model/defaults.ts';
import { createMissingFact, type Fact, type Sourced } from '../../../model/fact.ts';
import type { ConnectionBlockIssue } from '../../../model/iac.ts';
import { Unknown, unwrapUntypedScalar } from '../../../parsers/hcl/values/value.ts';
import { isArgumentSet, toBooleanFact, toLiteralString } from '../aws/arguments.ts';
import { FULL_PORT_RANGE } from '../aws/traffic.ts';
import type { ConnectionHop, ConnectionSettings } from '../connection-settings.ts';

export const DEFAULT_CONNECTION_PORT: Sourced<number> = {
  value: SSH_PORT,
  origin: { kind: 'client-default', name: 'Terraform' },
};
const CREDENTIAL_ARGUMENTS = ['password', 'private_key', 'certificate'].flatMap((name) => [name, `bastion_${name}`]);
const ALLOWED_VALUES = { type: ['ssh', 'winrm'], target_platform: ['unix', 'windows'] };
/** The syntax that Go's `time.ParseDuration` accepts. */
const GO_DURATION = /^[-+]?(0|((\d+(\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h))+)$/;
/** Matches a file name given in place of a key's contents. It is not a secret, and the fix must show it. */
const FILE_NAME_PATTERN = /^[~\w./\\:-]{1,200}$/;

export function resolveConnectionPort(settings: ConnectionSettings, hop: ConnectionHop): Fact<Sourced<number>> {
  for (const name of hop === 'bastion' ? ['bastion_port', 'port'] : ['port']) {
    const value = unwrapUntypedScalar(settings.get(name));
    if (value instanceof Unknown) return value.toMissingFact();
    const port = Number(value);
    if (!Number.isInteger(port) || port < 0 || port > FULL_PORT_RANGE.to)
      return createMissingFact(`${name} is not a port number`);
    if (port !== 0) return { value: port, origin: { kind: 'connection-argument', name } };
  }
  return DEFAULT_CONNECTION_PORT;
}

/** Finds the issues that apply to a whole connection block. They are reported on its `host` target. */
export function findConnectionArgumentIssues(
  settings: ConnectionSettings,
  env: NodeJS.ProcessEnv,
): ConnectionBlockIssue[] {
  const issues: ConnectionBlockIssue[] = [];
  for (const [argument, allowedValues] of Object.entries(ALLOWED_VALUES)) {
    const value = toLiteralString(settings.get(argument));
    if (value && !allowedValues.includes(value)) {
      issues.push({ code: 'connection-invalid', argument, allowedValues, location: settings.getLocation(argument) });
    }
  }
  // Without another credential, the missing credential is reported instead. On Windows the agent is Pageant, which has
  // no socket.
  const hasCredential = ['private_key', 'password'].some((name) => isArgumentSet(settings.get(name)));
  if (
    toBooleanFact(settings.get('agent')) === true &&
    hasCredential &&
    !env.SSH_AUTH_SOCK &&
    process.platform !== 'win32'
  ) {
    issues.push({ code: 'connection-needs-agent', location: settings.getLocation('agent') });
  }
  const timeout = settings.get('timeout');
  if (
    (typeof timeout === 'string' || typeof timeout === 'number') &&
    timeout !== '' &&
    !GO_DURATION.test(`${timeout}`)
  ) {
    issues.push({ code: 'timeout-ignored', timeout: `${timeout}`, location: settings.getLocation('timeout') });
  }
  const proxy = settings.get('proxy_host');
  if (isArgumentSet(proxy)) {
    const isPortMissing = typeof proxy === 'string' && !isArgumentSet(settings.get('proxy_port'));
    const location = settings.getLocation('proxy_host');
    issues.push(
      isPortMissing
        ? { code: 'connection-incomplete', missingItem: 'proxy_port', location }
        : { code: 'through-proxy', location },
    );
  }
  return issues;
}

/** Lists the literal credentials in `settings`, which must be masked in all output. */
export function listConnectionSecrets(settings: ConnectionSettings): string[] {
  return [...CREDENTIAL_ARGUMENTS, 'proxy_user_password'].flatMap((name) => {
    const value = settings.get(name);
    return typeof value === 'string' && (name.endsWith('password') || !FILE_NAME_PATTERN.test(value)) ? [value] : [];
  });
}
