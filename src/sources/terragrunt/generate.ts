import { posix } from 'node:path';
import { createMissingFact, type Missing } from '../../model/fact.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { ScopedExpression } from '../../parsers/hcl/eval/scope.ts';
import { CONFIGURATION_FILE_SCHEMA } from '../../parsers/hcl/syntax/json-schema.ts';
import { createConfigurationError } from '../../parsers/hcl/syntax/source.ts';
import { isObjectValue, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import { InputError } from '../../util/input-error.ts';
import { findMemberExpression, findOriginExpression, type OverlayFile, parseByExtension } from '../terraform/index.ts';
import type { TerragruntFile } from './config.ts';

/** A part of a unit that could not be read, so it may contain any resource. */
export interface UnreadPart {
  name: string;
  location: SourceLocation;
  reason: Missing;
}

interface GenerateBlock {
  value: Value;
  location: SourceLocation;
  contents?: ScopedExpression;
}

const TERRAFORM_FILE_NAME = /^[^/]+\.(tf|tofu|tfvars)(\.json)?$/;

/** Lists the `generate` blocks, and the entries of the `generate` argument, by name. */
function listGenerateBlocks(unit: TerragruntFile): Map<string, GenerateBlock> {
  const blocks = new Map<string, GenerateBlock>();
  for (const section of unit.listArgumentSections().reverse()) {
    const [entries, start] = [section.get('generate'), section.getScopedExpression('generate')];
    if (!start) continue;
    if (entries instanceof Unknown) blocks.set('all', { value: entries, location: start.location });
    if (!isObjectValue(entries)) continue;
    for (const name of entries.keys()) {
      const entry = findMemberExpression(start, name);
      const value = entries.get(name) ?? null;
      const contents = isObjectValue(value) && 'getScopedExpression' in value ? undefined : entry;
      blocks.set(name, {
        value,
        location: start.location,
        contents: contents && findMemberExpression(contents, 'contents'),
      });
    }
  }
  for (const [name, section] of unit.mergeLabeledBlocks('generate')) {
    const contents = section.getScopedExpression('contents');
    blocks.set(name, { value: section.toValue(), location: section.location, contents });
  }
  return blocks;
}

/** Replaces each unknown segment of `contents` with a function call, which evaluates to an unknown value. */
function renderPartlyKnownText({ parts }: Unknown): string | undefined {
  let isInString = false;
  const segments = parts?.map((part) => {
    if (typeof part === 'string') {
      for (const [token] of part.matchAll(/\\.|["\n]/g))
        if (token.length === 1) isInString = token === '"' && !isInString;
      return part;
    }
    const call = `${/\b(\w+)\(\)$/.exec(part.reason)?.[1] ?? 'terragrunt_expression'}()`;
    return isInString ? `\${${call}}` : call;
  });
  return segments?.join('');
}

/** Creates the file `name`, whose locations are in the heredoc that supplies `text` if there is one. */
function createGeneratedFile(name: string, text: string, { contents }: GenerateBlock): OverlayFile {
  const expression = contents && findOriginExpression(contents).expression;
  const isInline = expression?.kind === 'template' || expression?.kind === 'literal';
  if (!isInline || !expression.location || name.endsWith('.json') || expression.location.file.endsWith('.json'))
    return { file: name, read: () => Buffer.from(text) };
  const { file, line } = expression.location;
  const precedingLineCount = 'isHeredoc' in expression ? line : line - 1;
  return { file, read: () => Buffer.from('\n'.repeat(precedingLineCount) + text) };
}

function hasValidSyntax({ file, read }: OverlayFile): boolean {
  try {
    return parseByExtension(read(), file, CONFIGURATION_FILE_SCHEMA) !== undefined;
  } catch (error) {
    if (error instanceof InputError) return false;
    throw error;
  }
}

/**
 * Adds the Terraform files that `unit` generates to `files`. Returns the blocks that could not be evaluated, and the
 * paths of the other generated files.
 */
export function applyGenerateBlocks(
  unit: TerragruntFile,
  files: Map<string, OverlayFile>,
): { unreadParts: UnreadPart[]; otherPaths: string[] } {
  const unreadParts: UnreadPart[] = [];
  const otherPaths: string[] = [];
  for (const [label, block] of listGenerateBlocks(unit)) {
    const { value, location } = block;
    const getArgument = (name: string): Value => (isObjectValue(value) ? (value.get(name) ?? null) : value);
    const addUnreadPart = (cause: Value): void => {
      const reason = cause instanceof Unknown ? cause.reason : 'its path and contents must be strings';
      const missingFact = createMissingFact(`the file of generate "${label}" is unknown: ${reason}`);
      unreadParts.push({ name: `generate_${label.replace(/\W/g, '_')}`, location, reason: missingFact });
    };
    const [path, isDisabled, contents] = [getArgument('path'), getArgument('disable'), getArgument('contents')];
    if (isDisabled === true) continue;
    if (typeof path !== 'string' || isDisabled instanceof Unknown) {
      addUnreadPart(typeof path === 'string' ? isDisabled : path);
      continue;
    }
    const name = posix.normalize(path);
    if (!TERRAFORM_FILE_NAME.test(name)) {
      otherPaths.push(name);
      continue;
    }
    if (files.has(name) && getArgument('if_exists') === 'skip') continue;
    if (files.has(name) && getArgument('if_exists') === 'error' && !files.get(name)?.file.includes('.terragrunt-cache'))
      throw createConfigurationError(location, `generate "${label}" has if_exists = "error", and ${name} exists.`);
    const text = contents instanceof Unknown ? renderPartlyKnownText(contents) : contents;
    const file = typeof text === 'string' ? createGeneratedFile(name, text, block) : undefined;
    if (file && (text === contents || hasValidSyntax(file))) files.set(name, file);
    else addUnreadPart(contents);
  }
  return { unreadParts, otherPaths };
}
