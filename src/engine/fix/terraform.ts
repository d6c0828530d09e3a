import type { NetworkChange } from '../../model/change.ts';
import type { ResourceTable } from '../../model/network.ts';
import type { TextEdit } from '../../model/text-edit.ts';
import { listDistinct } from '../../util/collections.ts';
import type { RuleContext } from '../rule-context.ts';
import { getChangeDefinition, getChangedResourceId } from './changes/index.ts';
import { describeSharedModule } from './peer-origin.ts';
import { formatHclComment, TerraformWriter } from './terraform-writer.ts';

interface TerraformSnippet {
  text: string;
  /** True if `text` works unmodified: it has no placeholder and belongs in a file that the user can edit. */
  isComplete: boolean;
  /** Present if every change can be written as a text edit. */
  edits?: TextEdit[];
  /** The other callers of the modules that the code changes. */
  impact?: string;
}

function createWriter(change: NetworkChange, context: RuleContext): TerraformWriter {
  const { network, iac } = context;
  const owner = getChangedResourceId(change, context);
  const table = iac && Object.values<ResourceTable<unknown>>({ ...network }).find(({ items }) => items[owner]);
  return new TerraformWriter(owner, iac, 'egress' in change && change.egress, Object.keys(table?.items ?? {}));
}

function hasOverlappingEdits(edits: TextEdit[]): boolean {
  const replacedLines = edits.filter(({ original }) => original).map(({ file, startLine }) => `${file}:${startLine}`);
  return new Set(replacedLines).size < replacedLines.length;
}

/**
 * Generates the Terraform for the `changes` of one fix. A security group rule goes in the module of its security group.
 * Other changes go in the module of the last change, for which they are prerequisites.
 */
export function buildTerraformSnippet(changes: NetworkChange[], context: RuleContext): TerraformSnippet {
  const lastChange = changes.at(-1);
  if (!lastChange) return { text: '', isComplete: false };
  const sharedWriter = createWriter(lastChange, context);
  const parts = changes.map((change) => {
    const writer = change.kind.endsWith('-group-rule') ? createWriter(change, context) : sharedWriter;
    const editCount = writer.edits.length;
    const text = getChangeDefinition(change).formatHcl(change, writer, context);
    // An edit only adds code, so it would leave the replaced route in place.
    const edit = change.kind.startsWith('replace-') ? undefined : writer.edits[editCount];
    const sharedModule = 'origin' in change ? undefined : writer.declaration?.sharedModule;
    return { text, writer, edit, impact: describeSharedModule(sharedModule) };
  });
  const texts = parts.map(({ text }) => text);
  const notes = [...new Set(parts.flatMap(({ writer }) => writer.manualSteps))].map((note) =>
    formatHclComment(`Note: ${note}.`),
  );
  const isComplete = notes.length === 0;
  const edits = parts.flatMap(({ edit }) => edit ?? []);
  return {
    text: [texts.join('\n\n'), ...notes].join('\n'),
    isComplete,
    ...(isComplete && edits.length === changes.length && !hasOverlappingEdits(edits) && { edits }),
    impact: listDistinct(parts.map(({ impact }) => impact)).join(' '),
  };
}
