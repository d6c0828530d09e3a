export const MASK = '***';

/**
 * `message`: output of a host or a command. It is masked least, because rules match text such as "Your password has
 * expired".
 * `console`: a console line, in which the output of several processes can be interleaved.
 * `script`: a line of user data or a command.
 */
type TextKind = 'message' | 'console' | 'script';

type Masker = (text: string) => string;

const SECRET_NAME =
  'pass(?:word|wd|phrase)|[_-]pass|pwd|secret|token|credentials?|(?:api|access|private|[_-])[ _-]?key';
/** `pass` and `auth` also match "bypass:" and "AuthFailure:", so they are not used for messages. */
const ARGUMENT_NAME = `${SECRET_NAME}|pass|auth`;
/** A bare `key` is not used for proxy arguments, where it usually names a file or a setting (`HostKeyAlias`). */
const LOOSE_NAME = `${ARGUMENT_NAME}|key`;
const VALUE = String.raw`("(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|\S+)`;
/** After a name and a colon, these start a sentence, as in "ExpiredToken: The token has expired". */
const SENTENCE_START =
  '(?:the|an?|no|not|your|this|request|invalid|expired|missing|failed|unable|cannot|could|permission|access|authentication|sorry)(?:[.,]? |\\.?$)';
/** A shorter alphanumeric string could be an ordinary name. */
const MIN_TOKEN_LENGTH = 20;

// Every pattern runs in linear time: each repetition is bounded, ends the match, or stops before the next match.
const buildAssignmentPattern = (name: string): string => String.raw`(?:${name})[\w-]{0,64}["']?[ \t]*[=:][ \t]*`;
const buildOptionPattern = (name: string): string => String.raw`\s-[\w-]{0,64}(?:${name})[\w-]{0,64}[ \t]+(?![\s-])`;

function maskMatches(pattern: RegExp, replacement: string = MASK): Masker {
  return (text) => text.replace(pattern, replacement);
}

function maskValueAfter(prefix: string, flags: string = 'gi'): Masker {
  return maskMatches(new RegExp(`(${prefix})${VALUE}`, flags), `$1${MASK}`);
}

function maskWithin(region: RegExp, masker: Masker): Masker {
  return (text) => text.replace(region, masker);
}

/** Checks whether `word` is long and random, and is not an AWS ID, a fingerprint, a path or an algorithm name. */
function isToken(word: string): boolean {
  if (/^SHA256:|^([a-z]+-){1,3}[0-9a-f]{17}\b/.test(word)) return false;
  const isRandom = (run: string): boolean => run.length >= MIN_TOKEN_LENGTH && /\d/.test(run) && /[a-z]/i.test(run);
  const isAwsSecret = /^[A-Za-z0-9][A-Za-z0-9/+]{39}$/.test(word) && /[A-Z]/.test(word) && /\d/.test(word);
  return isAwsSecret || word.split(/[^A-Za-z0-9+]/).some(isRandom);
}

function maskLongWords(word: RegExp, isSecret: (word: string) => boolean = () => true): Masker {
  return maskWithin(word, (match) => (match.length >= MIN_TOKEN_LENGTH && isSecret(match) ? MASK : match));
}

function createMaskers(name: string, ...extraMaskers: Masker[]): Masker[] {
  return [
    maskMatches(/-----BEGIN[\s\S]*?(?:-----END [A-Z ]*-----|$)/g),
    maskMatches(/(?<=:\/\/)[^\s/]*(?=@)/g),
    maskWithin(/:\/\/\S+/g, maskMatches(/\?.+/, `?${MASK}`)),
    maskWithin(/\b(?:echo|printf)\s.*/g, maskMatches(/^(\w+\s).*(?=\|[^|]*(?:passwd|login|sudo -S))/, `$1${MASK} `)),
    maskWithin(/passwd\b.*/g, maskMatches(/<<<.*/, `<<< ${MASK}`)),
    maskValueAfter(String.raw`\b(?:bearer|authorization: *basic|identified by)[ \t]+`),
    maskValueAfter(String.raw`${buildAssignmentPattern(name)}(?![ \t])(?!(?<=: )${SENTENCE_START})`),
    maskValueAfter(buildOptionPattern(name)),
    maskValueAfter(String.raw`(?:${name}) is:? +(?=\S{0,200}[\d_-])`),
    maskWithin(/\b(?:mysql\w*|mariadb|sshpass|login|useradd|usermod)\b.*/g, maskValueAfter(String.raw`\s-p\s*`, 'g')),
    maskMatches(/(\s(?:-u|--user)[\s=]{0,8}[^\s:]+:)\S+/g, `$1${MASK}`),
    // A password hash in crypt(3) format.
    maskMatches(/\$(?:\d\w?|g?y|apr1)\$\S+/g),
    ...extraMaskers,
    maskLongWords(/(?:SHA256:)?[\w+/-]+/g, isToken),
  ];
}

const MASKERS: Record<TextKind, Masker[]> = {
  message: createMaskers(SECRET_NAME),
  // Hyphens split words here, so that disk UUIDs stay readable.
  console: createMaskers(LOOSE_NAME, maskLongWords(/[\w+=]+/g)),
  script: createMaskers(
    LOOSE_NAME,
    maskValueAfter(String.raw`\b(?:basic|password)\s+(?![=:])`),
    maskLongWords(/[\w+=-]+/g, (word) => /\d/.test(word)),
  ),
};

/** Masks the parts of `text` that have the name or the format of a password, a token or a key. */
export function maskSecretPatterns(text: string, kind: TextKind): string {
  return MASKERS[kind].reduce((result, masker) => masker(result), text);
}

/** Lists the values of arguments with secret-like names in `command`, and the passwords in its URLs. */
export function findSecretArguments(command: string): string[] {
  const argumentPattern = new RegExp(String.raw`(?:${ARGUMENT_NAME})[\w-]{0,64}[ =]+(?![ =-])${VALUE}`, 'gi');
  return [...command.matchAll(argumentPattern), ...command.matchAll(/:\/\/[^\s/:]*:([^\s/]*)@/g)].map(
    ([, value = '']) => (/^["']/.test(value) ? value.replace(/^.|["']$/g, '') : value.replace(/["'].*/, '')),
  );
}

/** Checks whether `name` is a secret environment variable. Paths, such as `PWD`, are not: messages must show them. */
export function isSecretVariable(name: string): boolean {
  return !/^(OLD)?PWD$|_(FILE|PATH|DIR)$/.test(name) && new RegExp(SECRET_NAME, 'i').test(name);
}
