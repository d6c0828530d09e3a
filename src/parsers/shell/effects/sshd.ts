import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { CommandEffect, SshdAction, SshdChange, SshdKeyword } from '../../../model/user-data-commands.ts';
import type { FileStep } from './files.ts';
import type { CommandStep } from './steps.ts';
import { getSedOutput } from './unmodeled/sshd.ts';

const KEYWORDS: SshdKeyword[] = [
  'port',
  'allowusers',
  'denyusers',
  'allowgroups',
  'denygroups',
  'pubkeyauthentication',
];
const UNKNOWN_EDIT: SshdAction = { action: 'unknown-edit' };

export function isSshdConfig(path: string | undefined): boolean {
  return /^\/etc\/ssh\/sshd_config(\.d\/[^/]+\.conf)?$/.test(path ?? '');
}

/**
 * Parses the sshd_config settings in `text` that affect logins, with 1-based line numbers. Settings in a Match block
 * are conditional, so their `values` are omitted.
 */
export function parseSshdSettings(text: string): (SshdAction & { line: number })[] {
  let isInMatchBlock = false;
  return text.split('\n').flatMap((rawLine, index): (SshdAction & { line: number })[] => {
    const [name = '', ...values] = rawLine
      .replace(/#.*/, '')
      .trim()
      .split(/[\s=]+/);
    const line = index + 1;
    isInMatchBlock ||= name.toLowerCase() === 'match';
    if (name.includes(UNKNOWN_PLACEHOLDER) || /^(listenaddress|strictmodes|authorizedkeys\w+)$/i.test(name))
      return [{ ...UNKNOWN_EDIT, line }];
    const keyword = KEYWORDS.find((candidate) => candidate === name.toLowerCase());
    const isKnown = !isInMatchBlock && values.length > 0 && !rawLine.includes(UNKNOWN_PLACEHOLDER);
    return keyword ? [{ action: 'set', keyword, line, ...(isKnown && { values }) }] : [];
  });
}

function parseEscapedSettings(text: string): SshdAction[] {
  return parseSshdSettings(text.replaceAll('\\n', '\n')).map(({ line: _, ...action }) => action);
}

function parseSedChanges(expressions: string[], effect: CommandEffect): SshdChange[] {
  return expressions.flatMap((text): SshdChange[] => {
    const pattern = /^s\W/.test(text) ? text.split(text.charAt(1))[1] : undefined;
    const actions = parseEscapedSettings(getSedOutput(text));
    const canAffectLogin =
      /\b(port|(allow|deny)(users|groups)|pubkeyauthentication|strictmodes)\b/i.test(text) ||
      text.includes(UNKNOWN_PLACEHOLDER);
    if (actions.length === 0) return canAffectLogin ? [{ ...effect, ...UNKNOWN_EDIT }] : [];
    // Stock files have these lines commented out, so a pattern that does not remove the # has no effect.
    if (pattern !== undefined && /^\^?(Port|PubkeyAuthentication)\b/.test(pattern))
      return actions.map((action) => ({ ...effect, isCertain: false, isSpeculative: true, ...action }));
    const isEffective = pattern === undefined ? /^(\$ ?a|1 ?i)/.test(text) : /^\^?(#|\.\*|\[[^\]]*#)/.test(pattern);
    return actions.map((action) => ({ ...effect, isCertain: effect.isCertain && isEffective, ...action }));
  });
}

function parseServiceAction({ name, args }: CommandStep): SshdAction[] {
  const units = args.filter((arg) => /^sshd?(\.service|\.socket)?$/.test(arg));
  if (!/^(systemctl|service)$/.test(name) || units.length === 0) return [];
  const isSocketUnit = units.some((unit) => unit.endsWith('.socket'));
  const hasNowFlag = args.includes('--now');
  if (args.some((arg) => /(start|reload)$/.test(arg) || (hasNowFlag && arg === 'enable')))
    return [{ action: 'start', isSocketUnit }];
  const isStop = args.includes('stop') || (hasNowFlag && (args.includes('disable') || args.includes('mask')));
  const isSocketOnly = units.every((unit) => unit.endsWith('.socket'));
  return isStop && !isSocketOnly ? [{ action: 'stop', isSocketUnit }] : [];
}

function findWorldWritableHomes({ args, operands: [mode = ''], fileChanges }: FileStep): SshdAction[] {
  if (!/^(0?\d\d[2367]|[ugo]{0,2}[ao][ugo]{0,2}\+r?wx?)$/.test(mode)) return [];
  return fileChanges.flatMap(({ path }): SshdAction[] => {
    const user = /^\/home\/([\w.-]+)(\/\.ssh(\/authorized_keys)?)?\/?$/.exec(path)?.[1];
    return user || (/^\/home\/?$/.test(path) && args.includes('-R')) ? [{ action: 'opens-home', user }] : [];
  });
}

export function listSshdChanges(steps: FileStep[]): SshdChange[] {
  // Only the last chmod in a home directory counts, because it may correct the earlier ones.
  const lastChmod = steps.findLast(
    ({ args, name }) =>
      [name, ...args].includes('chmod') &&
      args.some((arg) => /home|\.ssh|~/.test(arg) || arg.includes(UNKNOWN_PLACEHOLDER)),
  );
  return steps.flatMap((step): SshdChange[] => {
    const { effect, fileChanges } = step;
    const toChanges = (actions: SshdAction[]): SshdChange[] => actions.map((action) => ({ ...effect, ...action }));
    const configChanges = fileChanges.filter(({ path }) => isSshdConfig(path));
    if (configChanges.length === 0)
      return toChanges(step === lastChmod ? findWorldWritableHomes(step) : parseServiceAction(step));
    return configChanges.flatMap((change) => {
      if (change.operation === 'write') return toChanges(parseEscapedSettings(change.text));
      if (change.operation === 'sed') return parseSedChanges(change.expressions, effect);
      return change.operation === 'chmod' || change.operation === 'chown' ? [] : toChanges([UNKNOWN_EDIT]);
    });
  });
}
