import { type Block, type Body, getEffectiveBlockType } from '../../../parsers/hcl/syntax/ast.ts';

/**
 * Merges `override` into `base`. An argument replaces the argument of the same name, and a nested block replaces all
 * blocks of its type. Only `lifecycle` is merged recursively.
 */
export function mergeOverrideBlock(base: Block, override: Block): Block {
  const lifecycle = base.body.blocks.find(({ type }) => type === 'lifecycle');
  const remainingBody = omitMembers(base.body, listMemberNames(override.body));
  const blocks = override.body.blocks.map((block) =>
    lifecycle && block.type === 'lifecycle' ? mergeOverrideBlock(lifecycle, block) : block,
  );
  const attributes = new Map([...remainingBody.attributes, ...override.body.attributes]);
  return { ...base, body: { attributes, blocks: [...remainingBody.blocks, ...blocks] } };
}

/** Returns both argument names and block types, because JSON represents blocks as arguments. */
function listMemberNames({ attributes, blocks }: Body): Set<string> {
  return new Set([...attributes.keys(), ...blocks.map(getEffectiveBlockType)]);
}

function omitMembers({ attributes, blocks }: Body, names: Set<string>): Body {
  return {
    attributes: new Map([...attributes].filter(([name]) => !names.has(name))),
    blocks: blocks.filter((block) => !names.has(getEffectiveBlockType(block))),
  };
}

function isRequiredProvidersBlock({ type }: Block): boolean {
  return type === 'required_providers';
}

/**
 * Merges a `terraform` block into `settings`. Required providers are replaced individually; `backend` and `cloud`
 * replace each other.
 */
export function mergeOverrideSettings(settings: Block[], override: Block): Block[] {
  const names = listMemberNames(override.body);
  names.delete('required_providers');
  if (names.has('backend') || names.has('cloud')) names.add('backend').add('cloud');
  const providers = new Set(
    override.body.blocks.filter(isRequiredProvidersBlock).flatMap(({ body }) => [...listMemberNames(body)]),
  );
  const remainingSettings = settings.map((setting) => {
    const { attributes, blocks } = omitMembers(setting.body, names);
    const remainingBlocks = blocks.map((block) =>
      isRequiredProvidersBlock(block) ? { ...block, body: omitMembers(block.body, providers) } : block,
    );
    return { ...setting, body: { attributes, blocks: remainingBlocks } };
  });
  return [...remainingSettings, override];
}
