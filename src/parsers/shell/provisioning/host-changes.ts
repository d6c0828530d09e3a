import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { SourceLocation } from '../../../model/network.ts';
import { CURRENT_USER } from '../../../model/unmodeled-writes.ts';
import {
  type AccessChange,
  type CommandEffect,
  concatHostChanges,
  type HostChanges,
  markChangesSpeculative,
  markChangesUncertain,
  type SshdChange,
} from '../../../model/user-data-commands.ts';
import { listWriteAccessActions } from '../effects/access.ts';
import { normalizePath } from '../effects/files.ts';
import { analyzeAccessChanges } from '../effects/index.ts';
import { isSshdConfig, parseSshdSettings } from '../effects/sshd.ts';
import { listSensitivePathWrites } from '../effects/unmodeled/paths.ts';
import type { ExecutedCommand, ProvisionerSession } from './execute.ts';
import { isRunAsLoginUser } from './issues/privileges.ts';
import type { ProvisionedHost } from './provisioned-host.ts';
import { getRunEffects, isAwaited, type ScriptRun } from './runs.ts';
import type { RemoteStep } from './steps.ts';

/** Bounds the cost: each one is compared with every provisioner of its host. */
const MAX_CHANGING_PROVISIONERS = 50;

type ChangeLookup = (location: SourceLocation) => HostChanges;

/** Creates a function that returns the changes made by the command of `run` at a location. */
function createChangeLookup(run: ScriptRun, uploadedFiles: Map<string, string>): ChangeLookup {
  const effects = getRunEffects(run);
  const { firewall, sshd, access } = uploadedFiles.size > 0 ? analyzeAccessChanges(run.script, uploadedFiles) : effects;
  const getLocation = ({ location }: CommandEffect): SourceLocation => location;
  const changesByLocation = {
    firewall: Map.groupBy(firewall, getLocation),
    sshd: Map.groupBy(sshd, getLocation),
    reboots: Map.groupBy(effects.reboots, getLocation),
    access: Map.groupBy(access, getLocation),
  };
  return (location) => ({
    firewall: changesByLocation.firewall.get(location) ?? [],
    sshd: changesByLocation.sshd.get(location) ?? [],
    reboots: changesByLocation.reboots.get(location) ?? [],
    access: changesByLocation.access.get(location) ?? [],
  });
}

/** Replaces `CURRENT_USER` in `changes` with `user`. */
function resolveCurrentUser(changes: HostChanges, user: string | undefined): HostChanges {
  const resolveName = (name: string): string => (name === CURRENT_USER ? (user ?? UNKNOWN_PLACEHOLDER) : name);
  const resolveChange = <Change extends SshdChange | AccessChange>(change: Change): Change => {
    if (change.action === 'unmodeled') return { ...change, users: change.users?.map(resolveName) };
    return 'user' in change && change.user ? { ...change, user: resolveName(change.user) } : change;
  };
  return { ...changes, sshd: changes.sshd.map(resolveChange), access: changes.access.map(resolveChange) };
}

/** Adjusts the `scriptChanges` of one command to how it runs. `user` is the login user. */
function adjustChanges(scriptChanges: HostChanges, { run, command }: ExecutedCommand, user?: string): HostChanges {
  // `~` and `$USER` are expanded by the shell, before any sudo of the command itself.
  const shellUser = !run.call || isRunAsLoginUser(run.call.run, run.call.command) ? user : 'root';
  const changes = resolveCurrentUser(scriptChanges, shellUser);
  // Without root, a user can still break its own home directory and authorized_keys.
  if (user !== 'root' && isRunAsLoginUser(run, command))
    return {
      ...markChangesSpeculative(changes),
      sshd: changes.sshd.filter(({ action }) => action === 'opens-home'),
      access: changes.access.filter((change) => change.action !== 'unmodeled' || change.area === 'keys' || !user),
    };
  const mayNotRun = run.mayBeEdited || (run.call && !isAwaited(run.call.run, run.call.command));
  return mayNotRun ? markChangesUncertain(changes) : changes;
}

function listCommandChanges({ history, step }: ProvisionerSession): HostChanges[] {
  const lookups = new Map<ScriptRun, ChangeLookup>();
  for (const [run, executedCommands] of Map.groupBy(history, ({ run }) => run))
    lookups.set(
      run,
      createChangeLookup(run, new Map(executedCommands.flatMap(({ uploadedInputs = [] }) => uploadedInputs))),
    );
  return history.flatMap((executed) => {
    const changes = lookups.get(executed.run)?.(executed.command.location);
    return changes && hasChanges(changes) ? [adjustChanges(changes, executed, step.user)] : [];
  });
}

function hasChanges(changes: HostChanges): boolean {
  return Object.values(changes).some(({ length }) => length > 0);
}

function getUploadChanges({ step: { action, user, location }, issues }: ProvisionerSession): HostChanges {
  const isMisplaced = issues.some(({ code }) => code.startsWith('upload-destination-'));
  if (action.kind !== 'upload' || !action.destination || isMisplaced) return concatHostChanges([]);
  const path = normalizePath(action.destination.path, `/home/${user ?? UNKNOWN_PLACEHOLDER}`, user);
  // A home directory or .ssh as the destination receives new files.
  if (action.sourceKind === 'directory' && path.startsWith('/home')) return concatHostChanges([]);
  const text = action.readFile('')?.text;
  const write = { operation: 'write', path, text: text ?? UNKNOWN_PLACEHOLDER, isAppend: false } as const;
  const unknownSource = text === undefined && action.delivery === 'source' ? 'upload' : undefined;
  const effect = { location, isCertain: true };
  const settings = isSshdConfig(path) ? parseSshdSettings(write.text) : [];
  return {
    firewall: [],
    sshd: settings.map(({ line: _, ...setting }) => ({ ...setting, ...effect })),
    reboots: [],
    access: [
      ...listWriteAccessActions(write).map((accessAction) => ({ ...accessAction, ...effect })),
      ...listSensitivePathWrites({ ...write, unknownSource }).map(
        ({ line: _, ...unmodeledWrite }): AccessChange => ({ action: 'unmodeled', ...unmodeledWrite, ...effect }),
      ),
    ],
  };
}

/** Collects the changes of `session` that affect SSH access. Returns `undefined` if there are none. */
export function collectSessionChanges(session: ProvisionerSession): HostChanges | undefined {
  const changes = concatHostChanges([getUploadChanges(session), ...listCommandChanges(session)]);
  return hasChanges(changes) ? changes : undefined;
}

/**
 * Collects the changes in effect when `step` connects. Those of concurrent steps are speculative: they may allow
 * access, but are never reported as blocking it.
 */
export function collectPrecedingChanges(
  { precedes }: ProvisionedHost,
  step: RemoteStep,
  stepChanges: [RemoteStep, HostChanges][],
): HostChanges | undefined {
  if (stepChanges.length > MAX_CHANGING_PROVISIONERS) return undefined;
  const candidates = stepChanges.filter(([otherStep]) => otherStep !== step && !precedes(step, otherStep));
  const earlierEntries = candidates.filter(([otherStep]) => precedes(otherStep, step));
  if (earlierEntries.length === 0) return undefined;
  const concurrentEntries = candidates.filter((entry) => !earlierEntries.includes(entry));
  return concatHostChanges([
    ...earlierEntries.map(([, changes]) => changes),
    ...concurrentEntries.map(([, changes]) => markChangesSpeculative(changes)),
  ]);
}
