import type { Readable } from 'node:stream';
import { InvalidArgumentError } from 'commander';
import { checkOptionConflicts } from '../../actions/diagnose/conflicts.ts';
import type { LiveRequest } from '../../actions/diagnose/request.ts';
import { type ExternalQuery, runExternalQuery } from '../../actions/external.ts';
import { renderText } from '../../reporters/text.ts';
import { decodeText, formatEncodingError, hasInvalidEncoding } from '../../util/decode.ts';
import { parseJsonObject } from '../../util/document.ts';
import { InputError } from '../../util/input-error.ts';
import { readStreamWithLimit } from '../../util/read-file.ts';
import { formatList } from '../../util/text.ts';
import { EXIT_CODE } from '../exit-code.ts';
import { parseDurationFlag, parsePortFlag, TUNNEL_TYPES } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { validateRemoteCommand } from './request.ts';

const QUERY_KEYS =
  'target user identity port jump via instance_connect region profile source host_key timeout command'.split(' ');
/** The longest command plus the largest key, escaped and in UTF-16, need a quarter of this. */
const MAX_QUERY_BYTES = 1024 * 1024;
const KEY_CONTENTS = /-----BEGIN |^PuTTY-User-Key-File|\n./;
/** Matches a base64-encoded key. No path looks like this, and the key must not be echoed as a file name. */
const ENCODED_KEY = /^[\w+/=]{256,}$/;

function createQueryError(message: string): InputError {
  return new InputError('bad-query', message);
}

export async function readQuery(stdin: Readable): Promise<string> {
  const bytes = await readStreamWithLimit(MAX_QUERY_BYTES, stdin, 'stdin', 'bad-query');
  if (!bytes) throw createQueryError(`The query on stdin exceeds the limit of ${MAX_QUERY_BYTES / 1024 / 1024} MB.`);
  const text = decodeText(bytes);
  if (hasInvalidEncoding(text)) throw createQueryError(formatEncodingError('The query on stdin'));
  return text;
}

function parseStringMap(text: string): Record<string, string | undefined> {
  const query = parseJsonObject(text);
  if (!query)
    throw createQueryError('The query on stdin is not a JSON object, such as {"target": "i-0abc123def4567890"}.');
  for (const [key, value] of Object.entries(query)) {
    if (!QUERY_KEYS.includes(key))
      throw createQueryError(`The query has the unknown key "${key}". Valid keys are ${formatList(QUERY_KEYS)}.`);
    if (typeof value !== 'string') throw createQueryError(`The query's "${key}" is not a string.`);
  }
  return query as Record<string, string>;
}

/**
 * Parses the JSON query in `text`. An empty value counts as unset, because Terraform variables often default to one.
 */
export function parseExternalQuery(text: string, env: LiveRequest['env']): ExternalQuery {
  const query = parseStringMap(text);
  const getSetting = (key: string): string | undefined => query[key]?.trim() || undefined;
  const parseNumberSetting = (key: string, parse: (text: string) => number): number | undefined => {
    const value = getSetting(key);
    try {
      return value === undefined ? undefined : parse(value);
    } catch (error) {
      throw error instanceof InvalidArgumentError
        ? createQueryError(`The query's "${key}" is "${value}". ${error.message}`)
        : error;
    }
  };
  const parseChoiceSetting = <T extends string>(key: string, choices: T[]): T | undefined => {
    const value = getSetting(key);
    const choice = choices.find((candidate) => candidate === value?.toLowerCase());
    if (value && !choice)
      throw createQueryError(`The query's "${key}" is "${value}". Expected ${choices.join(' or ')}.`);
    return choice;
  };
  const target = getSetting('target');
  if (!target)
    throw createQueryError('The query needs a "target": an instance ID, a Name tag, an IP address or a DNS name.');
  const command = query.command === undefined ? undefined : validateRemoteCommand(query.command);
  const identity = getSetting('identity');
  const isKeyText = identity !== undefined && (KEY_CONTENTS.test(identity) || ENCODED_KEY.test(identity));
  const request: LiveRequest = {
    target,
    user: getSetting('user'),
    identities: identity && !isKeyText ? [identity] : [],
    ...(isKeyText && { identityTexts: [{ label: "the query's identity", text: `${identity}\n` }] }),
    port: parseNumberSetting('port', parsePortFlag),
    jump: getSetting('jump'),
    via: parseChoiceSetting('via', TUNNEL_TYPES),
    instanceConnect: parseChoiceSetting('instance_connect', ['true', 'false']) === 'true',
    region: getSetting('region'),
    profile: getSetting('profile'),
    source: getSetting('source'),
    hostKey: getSetting('host_key'),
    startedAt: performance.timeOrigin,
    timeoutMs:
      parseNumberSetting('timeout', parseDurationFlag) ?? parseDurationFlag(command === undefined ? '20s' : '5m'),
    probe: true,
    env,
  };
  checkOptionConflicts(request);
  return { request, command };
}

export async function run(): Promise<number> {
  if (process.stdin.isTTY) {
    throw new InputError('bad-usage', 'This command reads a JSON query on stdin: see `sshwhy external --help`.');
  }
  const query = parseExternalQuery(await readQuery(process.stdin), process.env);
  return runInterruptible(async (signal) => {
    const { report, result } = await runExternalQuery(query, signal);
    if (result) {
      process.stdout.write(`${JSON.stringify(result)}\n`);
      return EXIT_CODE.ok;
    }
    // The query has no equivalent of `--verbose`.
    process.stderr.write(`${renderText(report, { color: false, verbose: true }).trimEnd()}\n`);
    return report.verdict === 'unknown' ? EXIT_CODE.unknown : EXIT_CODE.fail;
  });
}
