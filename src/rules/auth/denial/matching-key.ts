import { join } from 'shlex';
import { defineFinding, defineFindings, type RawFinding } from '../../../engine/finding.ts';
import { buildAwsScopeFlags } from '../../../engine/login/commands.ts';
import { listInstalledFingerprints, listUsersWithKey } from '../../../engine/login/key.ts';
import { getInstanceDefaultUser } from '../../../engine/login/user.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { formatDuration } from '../../../util/text.ts';
import { getUptimeIfBooting } from '../../connection/progress.ts';
import { type LoginDenial, listOfferedKeys } from './context.ts';

export const matchingKeyFindings = defineFindings({
  'key-not-fetched': defineFinding<{ key: string; pair: string; isConfirmed: boolean }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'The correct key is rejected, and the metadata endpoint that delivers it is disabled.',
    formatMessage: ({ key, pair, isConfirmed }) =>
      `${key} matches key pair "${pair}", but cloud-init fetches that key from the metadata endpoint, which is disabled. ${isConfirmed ? 'The console output confirms that it installed no key.' : 'That is the cause, unless the endpoint was disabled after first boot.'}`,
  }),
  'key-not-installed-yet': defineFinding<{ key: string; pair: string; age: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: () => 'The correct key is rejected, probably because the instance is still booting.',
    formatMessage: ({ key, pair, age: uptime }) =>
      `${key} matches key pair "${pair}", and the instance was launched ${uptime} ago, so cloud-init may not have installed the key yet. Try again in a minute, or use sshwhy wait.`,
  }),
  'key-refused': defineFinding<{ user: string; key: string; evidence: string; isInstalled: boolean }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `The key is correct for ${user}, but the server rejects it.`,
    formatMessage: ({ evidence, isInstalled }) =>
      `${evidence}, but the login was denied. Possible causes: the permissions or owner of the home directory or .ssh are wrong, sshd's settings (AllowUsers, DenyUsers) exclude the user or the key type, ${isInstalled ? '' : 'user data replaced the user, '}or authorized_keys has changed since launch.`,
  }),
});

function createKeyRefusedFindings(user: string, key: string, evidence: string, isInstalled: boolean): RawFinding[] {
  const fix = {
    summary: `Connect through Session Manager or the serial console. The sshd log shows the reason; also check the permissions of ${user}'s home, .ssh and authorized_keys, and AllowUsers in sshd -T.`,
    commands: [],
  };
  return [matchingKeyFindings.create('key-refused', { user, key, evidence, isInstalled }, { fix })];
}

/** Returns the key and key pair names if the login used the key pair's key and the AMI's default user. */
function findMatchingCredentials({ context, login, match }: LoginDenial): { key: string; pair: string } | undefined {
  const isMatch =
    match.kind === 'match' && getKnownValue(getInstanceDefaultUser(context.instance))?.user === login.user;
  return isMatch ? { key: match.key.label, pair: match.pair.name } : undefined;
}

export function explainRejectedInstalledKey(denial: LoginDenial): RawFinding[] | undefined {
  const { user } = denial.login;
  const key = listOfferedKeys(denial).find(({ fingerprint }) =>
    listUsersWithKey(fingerprint, denial.context.instance).includes(user),
  );
  return (
    key &&
    createKeyRefusedFindings(
      user,
      key.label,
      `The console output shows that cloud-init installed ${key.label} for ${user}`,
      true,
    )
  );
}

export function explainMetadataDisabled(denial: LoginDenial): RawFinding[] | undefined {
  const { target, instance } = denial.context;
  const credentials = findMatchingCredentials(denial);
  const installedFingerprints = listInstalledFingerprints(denial.login.user, instance);
  if (!credentials || instance?.metadataEndpoint !== 'disabled' || installedFingerprints?.length) return undefined;
  const enableArguments = [
    'modify-instance-metadata-options',
    '--instance-id',
    instance.id,
    '--http-endpoint',
    'enabled',
  ];
  const fix = {
    summary:
      'Enable the endpoint, then reboot so that cloud-init runs again. If the key is still rejected, replace the instance, which discards its root volume.',
    commands: [join(['aws', 'ec2', ...enableArguments, '--http-tokens', 'required', ...buildAwsScopeFlags(target)])],
  };
  return [
    matchingKeyFindings.create(
      'key-not-fetched',
      { ...credentials, isConfirmed: installedFingerprints !== undefined },
      { resource: instance.id, fix },
    ),
  ];
}

export function explainBootInProgress(denial: LoginDenial): RawFinding[] | undefined {
  const { context, login } = denial;
  const { instance } = context;
  const credentials = findMatchingCredentials(denial);
  if (!credentials || !instance || listInstalledFingerprints(login.user, instance)) return undefined;
  // The key is installed only at first boot, so ignore later restarts.
  const uptime = getUptimeIfBooting({
    ...context,
    instance: { ...instance, startedAt: instance.firstLaunchedAt ?? instance.startedAt },
  });
  return uptime === undefined
    ? undefined
    : [matchingKeyFindings.create('key-not-installed-yet', { ...credentials, age: formatDuration(uptime) })];
}

export function explainRejectedMatchingKey(denial: LoginDenial): RawFinding[] | undefined {
  const { user } = denial.login;
  const credentials = findMatchingCredentials(denial);
  return (
    credentials &&
    createKeyRefusedFindings(
      user,
      credentials.key,
      `${credentials.key} matches key pair "${credentials.pair}" and ${user} is the AMI's default user`,
      false,
    )
  );
}
