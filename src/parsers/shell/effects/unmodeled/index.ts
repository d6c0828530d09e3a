import type { UnmodeledWrite } from '../../../../model/unmodeled-writes.ts';
import type { AccessChange, FirewallChange } from '../../../../model/user-data-commands.ts';
import type { FileChange, FileStep } from '../files.ts';
import { findAccountName, listSensitiveCommandWrites } from './commands.ts';
import { formatFirewallRule, listAcceptedPorts, listFirewallCommandWrites } from './firewall.ts';
import { HOME_PATH, listSensitivePathWrites } from './paths.ts';
import type { MatchState } from './sshd.ts';

/** Returns the property of a file or home directory that `change` sets, so that a later change replaces it. */
function getPropertyKey({ operation, path }: FileChange): string {
  const [homePath, user] = HOME_PATH.exec(path) ?? [];
  const property = operation === 'chmod' || operation === 'chown' ? operation : 'content';
  return `${property} ${homePath ? user : path}`;
}

/** Creates a function that checks whether the rest of the script makes a change harmless. */
function createRepairCheck(steps: FileStep[]): (change: FileChange) => boolean {
  const changes = steps.flatMap(({ fileChanges }) => fileChanges).filter(({ operation }) => operation !== 'edit');
  const lastChanges = new Map(changes.map((change) => [getPropertyKey(change), change]));
  const createdUsers = new Set(steps.filter(({ name }) => /^(useradd|adduser)$/.test(name)).map(findAccountName));
  const generatesHostKeys = steps.some(({ name }) => /^(ssh-keygen|dpkg-reconfigure)$/.test(name));
  const copiesHome = steps.some(
    ({ name, operands }) =>
      /^(cp|mv|rsync|tar)$/.test(name) && operands.slice(0, -1).some((path) => /^\/home\b/.test(path)),
  );
  return (change) => {
    const { operation, path } = change;
    const lastChange = lastChanges.get(getPropertyKey(change));
    if (operation === 'chmod' || operation === 'chown') return lastChange !== change;
    if (operation === 'remove' && (path.includes('ssh_host_') ? generatesHostKeys : lastChange?.operation === 'write'))
      return true;
    if (operation === 'mount') return copiesHome;
    const user = HOME_PATH.exec(path)?.[1];
    // A new account has no keys to lose.
    if (user && operation === 'write') return createdUsers.has(user);
    return path.endsWith('/nologin') && lastChange?.operation === 'remove';
  };
}

/**
 * Lists the writes of `steps` to sshd's configuration, PAM, accounts, keys and the firewall, except those that are
 * harmless or modeled. `firewallChanges` are the modeled changes of the same steps.
 */
export function listUnmodeledChanges(steps: FileStep[], firewallChanges: FirewallChange[]): AccessChange[] {
  const isRepaired = createRepairCheck(steps);
  const acceptedPorts = listAcceptedPorts(steps.map(formatFirewallRule));
  const modeledLocations = new Set(
    firewallChanges
      .filter(({ action, tool, isUnparsed }) => !isUnparsed && tool !== 'firewalld' && action !== 'allow')
      .map(({ location }) => location),
  );
  const matchStates = new Map<string, MatchState>();
  return steps.flatMap((step) => {
    const writes: (UnmodeledWrite & { line?: number })[] = [
      ...listSensitiveCommandWrites(step),
      ...listFirewallCommandWrites(step, modeledLocations.has(step.effect.location), acceptedPorts),
      ...step.fileChanges
        .filter((change) => !isRepaired(change))
        .flatMap((change) => listSensitivePathWrites(change, matchStates.getOrInsert(change.path, {}))),
    ];
    return writes.map(({ line: _, ...write }): AccessChange => ({ ...step.effect, action: 'unmodeled', ...write }));
  });
}
