import type { MisplacedBlock } from '../../../model/evaluation.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import { type Block, getEffectiveBlockType, hasProvisioner } from '../../../parsers/hcl/syntax/ast.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import { listModules, type TerraformModule } from '../module.ts';

const PROVISIONED_BLOCK_TYPES = new Set(['resource', 'removed']);
/** The block types in which the language reserves the name `connection`. Elsewhere a provider may define it. */
const LANGUAGE_BLOCK_TYPES = new Set([
  'data',
  'ephemeral',
  'module',
  'variable',
  'output',
  'locals',
  'check',
  'lifecycle',
  'connection',
  'provisioner',
]);

/** `ancestors` lists the blocks that contain `block`, innermost first. */
function isMisplaced(block: Block, [parent, ...outerBlocks]: Block[]): boolean {
  const type = getEffectiveBlockType(block);
  if (type !== 'connection' && type !== 'provisioner') return false;
  if (!parent) return true;
  const isInResource = outerBlocks.length === 0 && PROVISIONED_BLOCK_TYPES.has(parent.type);
  if (isInResource || (type === 'connection' && parent.type === 'provisioner')) return block.type === 'dynamic';
  const isInInstance = outerBlocks.at(-1)?.labels[0] === 'aws_instance';
  const hasProvisionerLabel = block.type === 'provisioner' && block.labels.length > 0;
  return LANGUAGE_BLOCK_TYPES.has(parent.type) || isInInstance || hasProvisionerLabel;
}

function findInBlock(block: Block, ancestors: Block[]): MisplacedBlock[] {
  if (!isMisplaced(block, ancestors)) {
    // Terraform decodes the body of a resource's connection only for a provisioner.
    if (block.type === 'connection' && ancestors.length === 1 && !ancestors.some((owner) => hasProvisioner(owner)))
      return [];
    return block.body.blocks.flatMap((child) => findInBlock(child, [block, ...ancestors]));
  }
  const { type, location } = block;
  return [
    { type: getEffectiveBlockType(block), parentType: ancestors[0]?.type, isDynamic: type === 'dynamic', location },
  ];
}

/** Finds the `connection` and `provisioner` blocks that Terraform rejects, even in a module with no instances. */
export function findMisplacedBlocks(root: TerraformModule): MisplacedBlock[] {
  const blocks = listModules(root).flatMap(({ otherBlocks, providers, variables, outputs, resources, calls }) => [
    ...otherBlocks,
    ...providers,
    ...variables.values(),
    ...outputs.values(),
    ...resources.values(),
    ...calls.values().map(({ block }) => block),
  ]);
  return deduplicateBy(
    [...new Set(blocks)].flatMap((block) => findInBlock(block, [])),
    ({ location }) => formatSourceLocation(location),
  );
}
