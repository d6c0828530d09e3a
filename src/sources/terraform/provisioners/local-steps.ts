import { isAbsolute, join } from 'node:path';
import { toHclString } from '../../../model/hcl-string.ts';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { LocalSshIssue } from '../../../model/scripts.ts';
import { type Block, hasProvisioner } from '../../../parsers/hcl/syntax/ast.ts';
import { getCollectionItems, Unknown } from '../../../parsers/hcl/values/value.ts';
import type { LocalStep } from '../../../parsers/shell/provisioning/steps.ts';
import type { BlockView, Configuration, ResourceInstance } from '../configuration.ts';
import { readProvisionerKeyword } from '../connection-settings.ts';
import { readLocalFile } from '../text/files.ts';
import { getArgumentText } from '../text/index.ts';

/** Matches a plain reference, which contains no secret and is not a template variable. */
const REFERENCE_PATTERN = /^(self|var|local|each|module|data|[a-z0-9]+_\w+)\.[\w.[\]-]+$/;
const NUMBERED_PLACEHOLDER = new RegExp(`${UNKNOWN_PLACEHOLDER}_(\\d+)_`);

/** Suffixes each placeholder for a reference with its index in `references`. The suffix survives shell quoting. */
function numberPlaceholders({ text, interpolations = [] }: LocatedText, references: string[]): string {
  let result = '';
  let offset = 0;
  for (const { start, end, expression } of interpolations) {
    if (start < offset || text.slice(start, end) !== UNKNOWN_PLACEHOLDER || !REFERENCE_PATTERN.test(expression))
      continue;
    result += `${text.slice(offset, end)}_${references.push(expression) - 1}_`;
    offset = end;
  }
  return result + text.slice(offset);
}

function formatHclExpression(template: string, references: string[]): string | undefined {
  const parts = template.split(NUMBERED_PLACEHOLDER);
  if (parts.some((part) => part.includes(UNKNOWN_PLACEHOLDER))) return undefined;
  const hclParts = parts.map((part, index) => (index % 2 ? references[Number(part)] : toHclString(part).slice(1, -1)));
  if (parts.length === 3 && !parts[0] && !parts[2]) return hclParts[1];
  return `"${hclParts.map((part, index) => (index % 2 ? `\${${part}}` : part)).join('')}"`;
}

function buildArgv(block: BlockView, runner: 'external' | 'local-exec'): LocatedText[] {
  const toLocatedText = (text: string): LocatedText => ({ text, locateLine: () => block.location });
  const listArgumentItems = (argument: string): LocatedText[] =>
    getCollectionItems(block.get(argument))?.map(
      (_, index) => getArgumentText(block, argument, index) ?? toLocatedText(UNKNOWN_PLACEHOLDER),
    ) ?? [toLocatedText(UNKNOWN_PLACEHOLDER)];
  if (runner === 'external') return listArgumentItems('program').filter(({ text }) => text !== '');
  const interpreter =
    block.get('interpreter') === null ? ['/bin/sh', '-c'].map(toLocatedText) : listArgumentItems('interpreter');
  return [...interpreter, getArgumentText(block, 'command') ?? toLocatedText(UNKNOWN_PLACEHOLDER)];
}

function toLocalStep(resource: ResourceInstance, block: BlockView, followsRemoteStep: boolean): LocalStep {
  const runner = resource.mode === 'data' ? 'external' : 'local-exec';
  const references: string[] = [];
  const run = block.getScopedExpression?.(runner === 'external' ? 'program' : 'command')?.scope.run;
  return {
    resource: resource.address,
    runner,
    location: block.location,
    argv: buildArgv(block, runner).map((word) => ({
      text: numberPlaceholders(word, references),
      locateLine: word.locateLine,
    })),
    when: readProvisionerKeyword(block, 'when') === 'destroy' ? 'destroy' : 'create',
    isRequired: !resource.uncertainty && readProvisionerKeyword(block, 'on_failure') !== 'continue',
    followsRemoteStep,
    readFile: (path) => {
      const directory = block.get('working_dir') ?? '.';
      if (!run || typeof directory !== 'string') return undefined;
      const file = readLocalFile(run, isAbsolute(path) ? path : join(directory, path));
      return typeof file === 'string' ? undefined : file;
    },
    formatWord: (template) => formatHclExpression(template, references),
  };
}

function listLocalSteps(resource: ResourceInstance): LocalStep[] {
  if (resource.mode === 'data') return [toLocalStep(resource, resource, false)];
  const steps: LocalStep[] = [];
  let followsRemoteStep = false;
  for (const block of resource.listBlocks('provisioner')) {
    if (block instanceof Unknown || block.labels[0] !== 'local-exec') followsRemoteStep = true;
    else steps.push(toLocalStep(resource, block, followsRemoteStep));
  }
  return steps;
}

export function runsLocalCommand(block: Block): boolean {
  return block.type === 'data' ? block.labels[0] === 'external' : hasProvisioner(block, 'local-exec');
}

/** Finds the issues in each `ssh` command that an `external` data source or a `local-exec` provisioner runs. */
export async function collectLocalSshEvidence(configuration: Configuration): Promise<LocalSshIssue[]> {
  const resources = configuration.filterResources(runsLocalCommand);
  if (resources.length === 0) return [];
  const { findLocalSshIssues } = await import('../../../parsers/shell/provisioning/local-ssh/issues.ts');
  return findLocalSshIssues(resources.map(listLocalSteps));
}
