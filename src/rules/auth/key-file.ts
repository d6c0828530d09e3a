import { quote } from 'shlex';
import { defineFinding, defineFindings, type FixProposal, type RawFinding } from '../../engine/finding.ts';
import { getKeyFilePath } from '../../engine/login/commands.ts';
import { isExplicitKey, isKeyRejectedByClient } from '../../engine/login/key.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { KeyProblem, LocalKey } from '../../model/probe.ts';
import { getSshClient } from '../../model/ssh-client.ts';
import { createConnectionBlockFix, createPrivateKeyFix } from './fixes.ts';

/** `keyLabel` identifies the key file that the finding is about, if there is one. */
export type KeyFinding = RawFinding & { keyLabel?: string };

export const keyFileFindings = defineFindings({
  'key-unusable': defineFinding<{ key: string; detail: string }>({
    layer: 'local',
    severity: 'warning',
    formatSummary: ({ key }) => `${key} cannot be used as a key.`,
    formatMessage: ({ key, detail }) => `${key} cannot be used as a key: ${detail}.`,
  }),
});

/**
 * Returns a builder of a command that edits a file in place with the Perl `script`, preserving its permissions. Perl is
 * used because `sed -i` differs between Linux and macOS.
 */
function createPerlRewrite(script: string, backupSuffix: string = ''): (file: string) => string {
  return (file) => `perl -0777 -pi${backupSuffix} -e '${script}' ${file}`;
}

const REWRAP_SCRIPT = String.raw`if (($h, $k, $f) = /(-----BEGIN.*?-----)(.*)(-----END.*?-----)/s) { $k =~ s/\s//g; $_ = join "\n", $h, unpack("(A64)*", $k), $f, "" }`;

/** The repair for each kind of key file problem. `buildCommand` receives the shell-quoted path. */
const KEY_FILE_REPAIRS: Partial<
  Record<KeyProblem['kind'], { summary: string; buildCommand: (file: string) => string }>
> = {
  'open-modes': { summary: "Restrict the file's permissions.", buildCommand: (file) => `chmod 600 ${file}` },
  'no-final-newline': { summary: 'Add the final newline.', buildCommand: (file) => `echo >> ${file}` },
  crlf: { summary: 'Remove the carriage returns.', buildCommand: createPerlRewrite(String.raw`s/\r//g; s/\n*\z/\n/`) },
  bom: {
    summary: 'Remove the byte order mark.',
    buildCommand: createPerlRewrite(String.raw`s/^\xEF\xBB\xBF//; s/\r//g`),
  },
  'literal-newlines': {
    summary: 'Turn each \\n into a line break.',
    buildCommand: createPerlRewrite(String.raw`s/(\\r)?\\n/\n/g; s/\n*\z/\n/`),
  },
  'lost-newlines': {
    summary: 'Restore the line breaks. The old file is kept as .bak.',
    buildCommand: createPerlRewrite(REWRAP_SCRIPT, '.bak'),
  },
  'utf-16': {
    summary: 'Convert it to UTF-8, and use the new file.',
    buildCommand: (file) => `(umask 077; iconv -f UTF-16 -t UTF-8 ${file} | tr -d '\\r' > ${file}.utf8)`,
  },
  putty: {
    summary: "Convert it to OpenSSH's format, and use the new file.",
    buildCommand: (file) => `puttygen ${file} -O private-openssh -o ${file}.openssh`,
  },
  encrypted: {
    summary: 'Add the key to your agent, and remove private_key, which overrides the agent.',
    buildCommand: (file) => `ssh-add ${file}`,
  },
};

function createKeyFileFix(target: Target, key: LocalKey, pair: string | undefined): FixProposal {
  const path = getKeyFilePath(key);
  const kind = key.problem?.kind;
  const repair = kind && KEY_FILE_REPAIRS[kind];
  if (path && repair) {
    const commands = [repair.buildCommand(quote(path.startsWith('-') ? `./${path}` : path))];
    return {
      ...(kind === 'encrypted' && createConnectionBlockFix(repair.summary, { agent: true })),
      summary: repair.summary,
      commands,
    };
  }
  const fix = createPrivateKeyFix(target, target.user?.value, pair);
  const privateKeyPath = kind === 'public-half' && path?.endsWith('.pub') ? path.slice(0, -'.pub'.length) : undefined;
  return privateKeyPath ? { ...fix, summary: `Use the private key, which is usually ${privateKeyPath}.` } : fix;
}

export function createUnusableKeyFinding(
  { target, instance }: RuleContext,
  key: LocalKey,
  severity: RawFinding['severity'],
): KeyFinding {
  const fix = createKeyFileFix(target, key, getKnownValue(instance?.keyName) ?? undefined);
  const args = { key: key.label, detail: key.problem?.detail ?? '' };
  return { ...keyFileFindings.create('key-unusable', args, { severity, fix }), keyLabel: key.label };
}

/**
 * Reports unusable key files that the user specified explicitly; other files in ~/.ssh are ignored. OpenSSH continues
 * with its next key (a warning), but Terraform fails before it connects (an error).
 */
export function checkExplicitKeyFiles(context: RuleContext): KeyFinding[] {
  const { target } = context;
  return (getKnownValue(target.keys) ?? [])
    .filter((key) => isExplicitKey(key) && !key.isSkipped && isKeyRejectedByClient(key, target))
    .map((key) =>
      createUnusableKeyFinding(context, key, getSshClient(target).failsOnUnusableKey ? 'error' : 'warning'),
    );
}
