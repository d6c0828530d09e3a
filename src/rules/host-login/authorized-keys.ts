import { quote } from 'shlex';
import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { AuthorizedKeysFile, HostAccount, HostInspection, HostPath } from '../../model/host.ts';
import { formatList } from '../../util/text.ts';
import { buildRootCommand, createHostFix } from './fixes.ts';
import { matchSource } from './patterns.ts';

/** The types of a file that was never labeled, which sshd cannot read. */
const UNLABELED_TYPES = ['default_t', 'unlabeled_t', 'file_t'];

export const authorizedKeysFindings = defineFindings({
  'authorized-keys-ignored': defineFinding<{ file: string; reasons: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ reasons }) => `sshd ignores your key: ${reasons[0]}.`,
    formatMessage: ({ file, reasons }) => `Your key is in ${file}, but sshd ignores the file: ${formatList(reasons)}.`,
  }),
  'key-source-restricted': defineFinding<{ location: string; from: string; source: string }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ source }) => `Your key is not authorized from ${source}.`,
    formatMessage: ({ location, from, source }) =>
      `Your key is at ${location} with from="${from}", which does not match ${source}.`,
  }),
  'key-not-authorized': defineFinding<{ user: string; files: string[]; otherSources: string[] }>({
    layer: 'auth',
    severity: 'error',
    formatSummary: ({ user }) => `No offered key is authorized for ${user}.`,
    formatMessage: ({ files, otherSources }) =>
      `${files.length > 0 ? `No offered key is in ${formatList(files, 'or')}.` : 'AuthorizedKeysFile is none.'}${otherSources.length > 0 ? ` sshd also uses ${formatList(otherSources)}, which may accept other credentials.` : ''}`,
  }),
});

interface PathIssue {
  reason: string;
  commands: string[];
}

/** Lists the reasons why sshd, which opens `file` as the user, rejects or cannot read it. */
function listPathIssues(inspection: HostInspection, account: HostAccount, file: AuthorizedKeysFile): PathIssue[] {
  const { user } = inspection.request;
  const isStrict = getKnownValue(inspection.config)?.strictmodes?.[0] === 'yes';
  const isInHome = file.components.at(-1)?.path !== '/';
  const issues = file.components.flatMap(({ path, uid, gid, mode }: HostPath, index): PathIssue[] => {
    const pathIssues: PathIssue[] = [];
    const addIssue = (reason: string, ...command: string[]): void => {
      // A sticky directory, such as /tmp, is shared on purpose.
      pathIssues.push({
        reason: `${path} ${reason}`,
        commands: mode & 0o1000 ? [] : [buildRootCommand(...command, path)],
      });
    };
    const isOwner = uid === account.uid;
    const requiredBit = index === 0 ? 4 : 1;
    const permissions = mode >> (isOwner ? 6 : account.gids.includes(gid) ? 3 : 0);
    const isAccessible = account.uid === 0 || (permissions & requiredBit) !== 0;
    const permission = index === 0 ? 'r' : 'x';
    if (isStrict && !isOwner && uid !== 0) addIssue(`is owned by UID ${uid}`, 'chown', isInHome ? user : 'root');
    else if (!isAccessible) {
      const command = isOwner
        ? ['chmod', `u+${permission}`]
        : isInHome
          ? ['chown', user]
          : ['chmod', `a+${permission}`];
      addIssue(`is not accessible to ${user} (UID ${uid}, mode ${mode.toString(8)})`, ...command);
    }
    if (isStrict && mode & (gid === account.privateGid ? 0o002 : 0o022))
      addIssue(`is writable by other users (mode ${mode.toString(8)})`, 'chmod', 'go-w');
    return pathIssues;
  });
  if (!account.isSelinuxEnforcing) return issues;
  // A policy may let sshd read other types, so those count only if the log shows that it could not.
  const hasOpenFailed =
    issues.length === 0 && getKnownValue(inspection.log)?.some(({ output }) => output.startsWith('Could not open'));
  const mislabeledPath = file.components.find(
    ({ selinuxType }, index) =>
      selinuxType &&
      (index === 0
        ? UNLABELED_TYPES.includes(selinuxType) || (hasOpenFailed && selinuxType !== 'ssh_home_t')
        : hasOpenFailed && UNLABELED_TYPES.includes(selinuxType)),
  );
  if (!mislabeledPath) return issues;
  const directory = file.path.slice(0, file.path.lastIndexOf('/'));
  const hasDefaultContext = /^\/(home|root|etc)\//.test(file.path);
  const commands = [
    ...(hasDefaultContext
      ? []
      : [buildRootCommand('semanage', 'fcontext', '-a', '-t', 'ssh_home_t', `${directory}(/.*)?`)]),
    buildRootCommand('restorecon', '-F', ...file.components.map(({ path }) => path)),
  ];
  return [...issues, { reason: `${mislabeledPath.path} has the SELinux type ${mislabeledPath.selinuxType}`, commands }];
}

/** Lists the authorized keys files that contain one of `fingerprints`, with only those entries. */
export function listFilesWithKey({ keyFiles }: HostInspection, fingerprints: string[]): AuthorizedKeysFile[] {
  return (getKnownValue(keyFiles) ?? [])
    .map((file) => ({ ...file, entries: file.entries.filter(({ fingerprint }) => fingerprints.includes(fingerprint)) }))
    .filter(({ entries }) => entries.length > 0);
}

/** Lists the directives with which sshd accepts a key that is in no file. */
function listOtherKeySources({ config }: HostInspection): string[] {
  return ['AuthorizedKeysCommand', 'TrustedUserCAKeys'].filter(
    (keyword) => (getKnownValue(config)?.[keyword.toLowerCase()]?.[0] ?? 'none') !== 'none',
  );
}

function createMissingKeyFinding(inspection: HostInspection, files: AuthorizedKeysFile[]): RawFinding {
  const { user } = inspection.request;
  const paths = files.map(({ path }) => path);
  const [path] = paths;
  const home = getKnownValue(inspection.account)?.home;
  // Inside the home directory, write as the user: root must not follow that user's symbolic links.
  const [sudo, umask] = path?.startsWith(`${home}/`) ? [buildRootCommand('-u', user), '077'] : ['sudo', '022'];
  const script = `umask ${umask} && mkdir -p "$(dirname "$1")" && printf "\\n%s\\n" "$2" >>"$1"`;
  const commands = path ? [`${sudo} sh -c ${quote(script)} sh ${quote(path)} "\${PUBLIC_KEY:?}"`] : [];
  return authorizedKeysFindings.create(
    'key-not-authorized',
    { user, files: paths, otherSources: listOtherKeySources(inspection) },
    { fix: createHostFix('set PUBLIC_KEY to the line of your .pub file and append it; or use another key', commands) },
  );
}

/** Explains why no authorized keys file accepts any of the keys with `fingerprints`, if none does. */
export function checkAuthorizedKeys(
  inspection: HostInspection,
  account: HostAccount,
  fingerprints: string[],
): RawFinding[] {
  const { source, fingerprints: inspectedFingerprints } = inspection.request;
  const allFiles = getKnownValue(inspection.keyFiles);
  const isEveryKeyInspected = fingerprints.every((fingerprint) => inspectedFingerprints.includes(fingerprint));
  if (!allFiles || fingerprints.length === 0 || !isEveryKeyInspected) return [];
  const files = listFilesWithKey(inspection, fingerprints);
  if (files.length === 0) return [createMissingKeyFinding(inspection, allFiles)];
  const usesDns = getKnownValue(inspection.config)?.usedns?.[0] === 'yes';
  const findingsByFile = files.map((file) => {
    const rawFindings: RawFinding[] = [];
    const issues = listPathIssues(inspection, account, file);
    if (issues.length > 0) {
      const fix = createHostFix(
        'correct the owner, mode or label',
        issues.flatMap(({ commands }) => commands),
      );
      const args = { file: file.path, reasons: issues.map(({ reason }) => reason) };
      rawFindings.push(authorizedKeysFindings.create('authorized-keys-ignored', args, { fix }));
    }
    const [{ line, from } = { line: 0 }] = file.entries;
    if (
      source &&
      from &&
      file.entries.every((entry) => entry.from && matchSource(entry.from, source, usesDns) === false)
    ) {
      // A negated pattern overrides any added address.
      const isNegated = matchSource(`*,${from}`, source, usesDns) === false;
      const commands = isNegated ? [] : [buildRootCommand('sed', '-i', `${line}s/from="/&${source},/I`, file.path)];
      const fix = createHostFix(`allow ${source} in from=, unless the restriction is intended`, commands);
      const args = { location: `${file.path}:${line}`, from, source };
      rawFindings.push(authorizedKeysFindings.create('key-source-restricted', args, { fix }));
    }
    return rawFindings;
  });
  return findingsByFile.some(({ length }) => length === 0) ? [] : (findingsByFile[0] ?? []);
}
