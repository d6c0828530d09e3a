import type { OriginChange } from '../../model/change.ts';
import type { IacEvidence, ResourceDeclaration } from '../../model/iac.ts';
import type { ResourceId, SourceLocation } from '../../model/network.ts';
import { fillEditTemplate, type TextEdit } from '../../model/text-edit.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { insertAfterBlock, insertIntoBlock, setBlockArgument } from './block-edits.ts';
import { formatHclResource, formatHclValue, type HclAttributeValues, type RawHcl } from './hcl.ts';

const AWS_ID = /^[a-z-]+-[0-9a-f]+$/;
/** The block, its name and its key, in an expression such as `aws_subnet.a["x"].id`. */
const BLOCK_IN_EXPRESSION = /^((?:data\.)?\w+\.([\w-]+))(\[.*\])?/;

export function isAwsId(id: ResourceId): boolean {
  return AWS_ID.test(id);
}

function toIdentifier(text: string): string {
  return text.replace(/[^\w-]+/g, '_').replace(/^_+|_+$/g, '');
}

function getDeclarationStem(declaration: ResourceDeclaration | undefined): string {
  const [, , name = '', key = ''] = BLOCK_IN_EXPRESSION.exec(declaration?.idExpression ?? '') ?? [];
  return [name, key].map(toIdentifier).filter(Boolean).join('_');
}

/** Formats `text` as a comment. Replaces line breaks, which file names and keys may contain and which would end it. */
export function formatHclComment(text: string): string {
  return `# ${escapeUnprintable(text.replace(/[\r\n]+/g, ' '))}`;
}

/**
 * Generates Terraform for one resource, the owner, using the names of its module, with a comment on where to add it.
 */
export class TerraformWriter {
  readonly declaration: ResourceDeclaration | undefined;
  /** The steps that the user must complete before the generated code works. */
  readonly manualSteps: string[] = [];
  /** The generated code as text edits. `undefined` represents code that has no edit. */
  readonly edits: (TextEdit | undefined)[] = [];
  readonly #owner: ResourceId;
  readonly #iac: IacEvidence | undefined;

  readonly #siblingIds: ResourceId[];

  /** `siblingIds` are the resources of the same type as `owner`, which may need the same change. */
  constructor(owner: ResourceId, iac: IacEvidence | undefined, egress = false, siblingIds: ResourceId[] = []) {
    this.#siblingIds = siblingIds;
    this.#owner = owner;
    this.#iac = iac;
    const declaration = iac?.declarations[owner];
    this.declaration =
      egress && declaration?.egressStyle ? { ...declaration, ruleStyle: declaration.egressStyle } : declaration;
  }

  get #isReadOnly(): boolean {
    return this.declaration?.isReadOnly === true;
  }

  /**
   * True if rules belong in the owner's block. Inline and standalone rules overwrite each other, so they are not mixed.
   */
  get usesInlineRules(): boolean {
    const { declaration } = this;
    if (!declaration || declaration.isImplicit || declaration.idExpression.startsWith('data.')) return false;
    return declaration.ruleStyle === 'inline' || (declaration.ruleStyle === undefined && !this.#isReadOnly);
  }

  /**
   * The address of the `aws_vpc`, such as `aws_vpc.main`, if the owner is an unmanaged default resource of that VPC.
   */
  get implicitVpcAddress(): string | undefined {
    const { declaration } = this;
    if (!declaration?.isImplicit || declaration.ruleStyle || this.#isReadOnly) return undefined;
    return /^aws_vpc\..*(?=\.\w+$)/.exec(declaration.idExpression)?.[0];
  }

  /** Formats a reference to `id`. Uses a variable named `placeholderName` if the owner's module cannot reference it. */
  formatReference(id: ResourceId, placeholderName: string): string | RawHcl {
    const referencedDeclaration = this.#iac?.declarations[id];
    const module = this.declaration?.module ?? '';
    if (referencedDeclaration?.module === module && !this.#isReadOnly)
      return { hcl: referencedDeclaration.idExpression };
    if (isAwsId(id) || !this.#iac) return id;
    if (!referencedDeclaration && module === '' && id.startsWith('data.')) return { hcl: `${id}.id` };
    const placeholder = `${this.#isReadOnly ? 'local' : 'var'}.${placeholderName}`;
    this.manualSteps.push(`${placeholder} is a placeholder for the ID of ${id}`);
    return { hcl: placeholder };
  }

  /** A name prefix that distinguishes the owner from every other resource of its type. */
  get #uniqueStem(): string {
    const { declaration } = this;
    if (!declaration) return toIdentifier(this.#owner);
    const stem = getDeclarationStem(declaration);
    const isShared = this.#siblingIds.some((id) => {
      const sibling = this.#iac?.declarations[id];
      return (
        id !== this.#owner &&
        sibling !== undefined &&
        getDeclarationStem(sibling) === stem &&
        this.#isInSameDirectory(sibling)
      );
    });
    return isShared
      ? toIdentifier(this.#isReadOnly ? this.#owner : declaration.idExpression.replace(/\.id$/, ''))
      : stem;
  }

  /** The fix for a downloaded module goes next to its module block, so it may share a directory with any other fix. */
  #isInSameDirectory(sibling: ResourceDeclaration): boolean {
    return sibling.module === this.declaration?.module || this.#isReadOnly;
  }

  /** Generates a name for a resource of `type` that the module does not use yet. It is the same in every finding. */
  generateName(type: string, purpose: string): string {
    // The fixes of several route tables reference the same new gateway, so its name must not be unique per table.
    const stem = type === 'aws_internet_gateway' ? getDeclarationStem(this.declaration) : this.#uniqueStem;
    // A name starts with a letter or an underscore.
    const base = [stem, toIdentifier(purpose)]
      .filter(Boolean)
      .join('_')
      .replace(/^(?=[\d-])/, '_');
    const usedNames = this.#iac?.terraform?.blockNames ?? [];
    let uniqueName = base;
    for (let count = 2; usedNames.includes(`${type}.${uniqueName}`); count++) uniqueName = `${base}_${count}`;
    return uniqueName;
  }

  formatResource(type: string, purpose: string, attributes: HclAttributeValues, blocks: string[] = []): string {
    const text = formatHclResource(type, this.generateName(type, purpose), attributes, blocks);
    if (!this.declaration) return text;
    this.edits.push(insertAfterBlock(this.declaration, text));
    const { module, location } = this.declaration;
    const instruction = this.#isReadOnly
      ? `${module} is downloaded and cannot be edited. Use its input variables, or add this next to the module block:`
      : `Add to ${location.file}:`;
    return `${formatHclComment(instruction)}\n${text}`;
  }

  #requireModuleInputs(): void {
    this.manualSteps.push(
      `${this.declaration?.module} is downloaded and cannot be edited, so set this through its input variables`,
    );
  }

  /** Formats a comment that tells the user to remove `description` from the owner, at `location`. */
  formatRemoval(description: string, location: SourceLocation | undefined = this.declaration?.location): string {
    if (this.#isReadOnly) this.#requireModuleInputs();
    return formatHclComment(
      `Remove ${description} of ${this.#owner}${location ? ` (${formatSourceLocation(location)})` : ''}.`,
    );
  }

  /** Formats the change of a variable's value. */
  formatOriginChange({ instruction, expression, template }: OriginChange): string {
    const edit = template && fillEditTemplate(template, expression);
    this.edits.push(edit);
    const lines = edit?.replacement.trim().split(/\s*\n\s*/) ?? [];
    return [formatHclComment(instruction), ...lines].join('\n');
  }

  /** Formats `text`, a nested block of `type`, as an addition to the owner's block. */
  formatNestedBlock(type: string, text: string): string {
    const { declaration } = this;
    // A block cannot have both an argument and nested blocks of one name.
    const hasArgument = declaration?.layout?.arguments[type] !== undefined;
    this.edits.push(declaration && !hasArgument ? insertIntoBlock(declaration, text) : undefined);
    return this.formatEdit('Add to', text);
  }

  /** Formats an assignment of `value` to the argument `name` of the owner's block. */
  formatArgument(name: string, value: HclAttributeValues[string]): string {
    const { declaration } = this;
    const expression = formatHclValue(value);
    const isOwnBlock = declaration && !declaration.isImplicit && !declaration.type.startsWith('data.');
    this.edits.push(isOwnBlock ? setBlockArgument(declaration, name, expression) : undefined);
    return this.formatEdit('Set in', `${name} = ${expression}`);
  }

  /** Formats `text` as an edit of the owner's block, under a comment of `verb` and the block's address. */
  formatEdit(verb: string, text: string): string {
    if (!this.declaration) return `${formatHclComment(`${verb} ${this.#owner}:`)}\n${text}`;
    const { location, idExpression } = this.declaration;
    const [, block = this.#owner, , key] = BLOCK_IN_EXPRESSION.exec(idExpression) ?? [];
    if (this.#isReadOnly) {
      this.#requireModuleInputs();
      return `${formatHclComment(`Required in ${block}:`)}\n${text}`;
    }
    const instancesNote = key ? ', for all its instances' : '';
    return `${formatHclComment(`${verb} ${block} (${formatSourceLocation(location)})${instancesNote}:`)}\n${text}`;
  }
}
