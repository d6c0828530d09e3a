import { tmpdir } from 'node:os';
import { dirname } from 'node:path';
import { parseArgs } from 'node:util';
import { CommanderError } from 'commander';
import { SCHEMA_VERSION } from '../model/report.ts';
import { renderJson } from '../reporters/json.ts';
import { InputError } from '../util/input-error.ts';
import { getErrorMessage, truncateMiddle } from '../util/text.ts';
import { EXIT_CODE } from './exit-code.ts';
import { exitWhenFlushed, printErrorLine } from './streams.ts';

/** Checks for JSON output without Commander, because the error may be that the other flags cannot be parsed. */
function isJsonRequested(): boolean {
  const { values } = parseArgs({ strict: false, options: { json: { type: 'boolean' }, format: { type: 'string' } } });
  return values.json === true || values.format === 'json';
}

/** Describes an error that the machine or the installation caused, and that a bug report would not fix. */
function describeEnvironmentError(error: unknown): string | undefined {
  const { code, syscall, path } = Object(error) as NodeJS.ErrnoException;
  if (syscall === 'uv_cwd') {
    return `The working directory was deleted or is inaccessible (${code}): change to an existing directory.`;
  }
  if (syscall === 'mkdtemp') {
    return `Cannot create a temporary directory in ${tmpdir()} (${code}): set TMPDIR to a writable directory.`;
  }
  const isBundleFile = path !== undefined && dirname(path) === import.meta.dirname;
  if (code === 'ERR_MODULE_NOT_FOUND' || isBundleFile) {
    return `The installation is damaged; reinstall sshwhy: ${getErrorMessage(error)}`;
  }
  return undefined;
}

function toInputError(error: unknown): InputError {
  if (error instanceof InputError) return error;
  if (error instanceof CommanderError) {
    const sentence = error.message.replace(/^error: (.)/, (_, firstLetter: string) => firstLetter.toUpperCase());
    return new InputError('bad-usage', sentence.replaceAll('\n', ' '));
  }
  const environmentMessage = describeEnvironmentError(error);
  if (environmentMessage) return new InputError('bad-environment', environmentMessage);
  return new InputError('internal', `Internal error in sshwhy; please report it: ${getErrorMessage(error)}`);
}

export function exitWithError(error: unknown): void {
  const { code, message: fullMessage } = toInputError(error);
  const message = truncateMiddle(fullMessage);
  if (isJsonRequested()) {
    process.stdout.write(renderJson({ schemaVersion: SCHEMA_VERSION, error: { code, message } }));
  } else {
    printErrorLine(message);
  }
  process.exitCode = EXIT_CODE.unusable;
  exitWhenFlushed();
}
