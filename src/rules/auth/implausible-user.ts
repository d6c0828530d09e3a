import { createManualFix, defineFinding, defineFindings } from '../../engine/finding.ts';
import { getKnownValue } from '../../model/fact.ts';
import { listDefaultUsers } from '../../model/images.ts';
import type { PackageManager, PackageUse } from '../../model/user-data-commands.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { findClosestName } from '../../util/spelling.ts';
import { getHopArgumentName, isUserSetUp, type LoginContext, type LoginFinding } from './certainty.ts';
import { createConnectionBlockFix } from './fixes.ts';

// Checks the user against the other files when the AMI is not identified. A custom AMI can have any user, so neither
// finding is an error.

/** One edit turns a shorter name into a plausible user name, such as `core` into `code`. */
const MIN_FUZZY_NAME_LENGTH = 6;
const RPM_MANAGERS: PackageManager[] = ['yum', 'dnf'];
/** The package managers of the stock AMIs with each default user. `admin` is omitted: many custom AMIs have it. */
const PACKAGE_MANAGERS_BY_USER = new Map<string, PackageManager[]>([
  ['ec2-user', [...RPM_MANAGERS, 'amazon-linux-extras', 'zypper']],
  ['ubuntu', ['apt']],
  ['centos', RPM_MANAGERS],
  ['fedora', RPM_MANAGERS],
  ['rocky', RPM_MANAGERS],
  ['alpine', ['apk']],
]);

export const implausibleUserFindings = defineFindings({
  'connection-user-misspelled': defineFinding<{ user: string; suggestion: string }>({
    layer: 'auth',
    severity: 'undecided',
    formatSummary: ({ user, suggestion }) => `The user "${user}" looks like a misspelling of ${suggestion}.`,
    formatMessage: ({ user, suggestion }) =>
      `The connection logs in as "${user}", which no stock AMI has; ${suggestion} is a default user. The login is denied until the timeout, unless a custom AMI has "${user}".`,
  }),
  'connection-user-other-os': defineFinding<{ user: string; program: string; expectedManager: string; source: string }>(
    {
      layer: 'auth',
      severity: 'undecided',
      formatSummary: ({ user, program }) => `The user ${user} and ${program} belong to different operating systems.`,
      formatMessage: ({ user, program, expectedManager, source }) =>
        `The connection logs in as ${user}, whose stock AMIs use ${expectedManager}, but ${source} runs ${program}. The login or that command fails, unless a custom AMI has both.`,
      createFix: ({ program, expectedManager }) =>
        createManualFix(`Set user to the AMI's default user, or replace ${program} with ${expectedManager}.`),
    },
  ),
});

function normalizeUserName(name: string): string {
  return name.toLowerCase().replace(/[\s_.-]/g, '');
}

/** Finds the default user that differs from `user` by case, punctuation, one edit or the order of its letters. */
function findIntendedUser(user: string): string | undefined {
  const defaultUsers = listDefaultUsers();
  if (defaultUsers.includes(user)) return undefined;
  const { name, editDistance } = findClosestName(user, defaultUsers, normalizeUserName);
  if (editDistance === 0) return name;
  // A suffix, as in `ubuntu2`, is deliberate.
  if (name.length < MIN_FUZZY_NAME_LENGTH || user.startsWith(name)) return undefined;
  const sortLetters = (text: string): string => [...normalizeUserName(text)].sort().join('');
  return editDistance === 1 || (editDistance === 2 && sortLetters(user) === sortLetters(name)) ? name : undefined;
}

function listPackageUses({ instance, iac, target }: LoginContext): PackageUse[] {
  return [
    ...(iac?.scripts?.[target.id]?.packageUses ?? []),
    ...(getKnownValue(instance?.userData)?.commands?.packages ?? []),
  ];
}

/** Reports a `user` that is a misspelled default user, or whose stock AMIs lack the scripts' package manager. */
export function checkUserPlausibility(context: LoginContext, user: string): LoginFinding | undefined {
  const { login } = context;
  const { location } = login.user;
  if (isUserSetUp(context, user)) return undefined;
  const suggestion = findIntendedUser(user);
  if (suggestion) {
    const fix = createConnectionBlockFix(`Log in as ${suggestion}.`, {
      [getHopArgumentName(login, 'user')]: suggestion,
    });
    return implausibleUserFindings.create('connection-user-misspelled', { user, suggestion }, { location, fix });
  }
  const managers = PACKAGE_MANAGERS_BY_USER.get(user);
  const uses = listPackageUses(context);
  // Scripts that use several package managers are written for several operating systems.
  if (!managers || uses.some(({ manager }) => managers.includes(manager))) return undefined;
  const use = uses.find(({ isCertain }) => isCertain);
  if (!use) return undefined;
  const source = formatSourceLocation(use.location);
  const args = { user, program: use.program, expectedManager: managers[0] ?? '', source };
  return implausibleUserFindings.create('connection-user-other-os', args, { location });
}
