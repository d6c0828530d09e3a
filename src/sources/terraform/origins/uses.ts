// Finds what else a change to a variable or to a module affects.
import { getKnownValue } from '../../../model/fact.ts';
import type { PeerOrigin, SharedModule } from '../../../model/value-origin.ts';
import { isTraversal, listExpressionReferences } from '../../../parsers/hcl/eval/references.ts';
import type { Attribute, Block, Body } from '../../../parsers/hcl/syntax/ast.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import type { ModuleInstance } from '../configuration.ts';
import type { TerraformModule } from '../module.ts';

const SECURITY_GROUP_TYPE = /^aws_(default_)?security_group$/;
export const RULE_TYPE = /^aws_(security_group|vpc_security_group_(in|e)gress)_rule$/;

/** A variable, local value or iterator of `module`. `path` lists the keys of the member that changes. */
interface ChangedValue {
  module: TerraformModule;
  /** The address of `module` with a trailing dot, or an empty string for the root module. */
  addressPrefix: string;
  reference: string;
  path: string[];
}

function readsValue({ expression }: Attribute, { reference, path }: ChangedValue): boolean {
  return listExpressionReferences(expression).some(
    ([root, name, key]) =>
      `${root}.${name}` === reference && (key === undefined || path.length === 0 || path.includes(key)),
  );
}

function isReadInBody({ attributes, blocks }: Body, value: ChangedValue): boolean {
  return (
    attributes.values().some((attribute) => readsValue(attribute, value)) ||
    blocks.some(({ body }) => isReadInBody(body, value))
  );
}

/**
 * Lists the security group rules that use `start`, directly or through locals and module arguments. Returns `undefined`
 * if anything else may use it, such as a subnet or a script, for which a new address could have any effect.
 */
export function listRuleUses(start: ChangedValue): PeerOrigin['uses'] | undefined {
  const uses: PeerOrigin['uses'] = [];
  const pending = new Map<string, ChangedValue>([['', start]]);
  for (const value of pending.values()) {
    const { module, addressPrefix } = value;
    const enqueue = ({ expression }: Attribute, next: Omit<ChangedValue, 'path'>): void => {
      const path = isTraversal(expression) ? value.path : [];
      pending.getOrInsert(`${next.addressPrefix}${next.reference} ${path.length}`, { ...next, path });
    };
    for (const [name, local] of module.locals)
      if (readsValue(local, value)) enqueue(local, { module, addressPrefix, reference: `local.${name}` });
    if (addressPrefix && module.outputs.values().some(({ body }) => isReadInBody(body, value))) return undefined;
    for (const [name, { labels, body, location }] of module.resources) {
      if (!isReadInBody(body, value)) continue;
      const [type = ''] = labels;
      if (!SECURITY_GROUP_TYPE.test(type) && !RULE_TYPE.test(type)) return undefined;
      const ruleBlocks = body.blocks.filter((block) => isReadInBody(block.body, value));
      for (const block of ruleBlocks.length > 0 ? ruleBlocks : [{ location }])
        uses.push({ address: `${addressPrefix}${name}`, location: block.location });
    }
    for (const [name, call] of module.calls) {
      const { attributes } = call.block.body;
      const forEach = attributes.get('for_each');
      const isIterated = forEach !== undefined && readsValue(forEach, value);
      // A new item of `count` or `for_each` would create a module instance; a change inside an item does not.
      const count = attributes.get('count');
      if ((isIterated && value.path.length === 0) || (count && readsValue(count, value))) return undefined;
      for (const argument of attributes.values()) {
        const readsItem = isIterated && readsValue(argument, { ...value, reference: 'each.value' });
        if (argument === forEach || !(readsItem || readsValue(argument, value))) continue;
        const child = getKnownValue(call.module);
        if (!child) return undefined;
        const childPrefix = `${addressPrefix}module.${name}.`;
        enqueue(argument, { module: child, addressPrefix: childPrefix, reference: `var.${argument.name}` });
      }
    }
  }
  return uses;
}

/** Counts the arguments and local values of `module` that read `reference`, such as `var.is_public`. */
export function countReads(module: TerraformModule, reference: string): number {
  const listAttributes = ({ body }: Block): Attribute[] => [
    ...body.attributes.values(),
    ...body.blocks.flatMap(listAttributes),
  ];
  const blocks = [
    ...module.resources.values(),
    ...module.outputs.values(),
    ...module.calls.values().map(({ block }) => block),
  ];
  return [...module.locals.values(), ...blocks.flatMap(listAttributes)].filter((attribute) =>
    readsValue(attribute, { module, addressPrefix: '', reference, path: [] }),
  ).length;
}

function isRepeatedBlock({ body }: Block): boolean {
  return body.attributes.has('count') || body.attributes.has('for_each');
}

const getCallersByDirectory = memoizeByObject((root: TerraformModule) => {
  const callers = new Map<string, SharedModule['callers']>();
  const visit = (module: TerraformModule, addressPrefix: string, isParentRepeated: boolean): void => {
    for (const [name, call] of module.calls) {
      const child = getKnownValue(call.module);
      if (!child) continue;
      const [address, isRepeated] = [`${addressPrefix}module.${name}`, isParentRepeated || isRepeatedBlock(call.block)];
      callers.getOrInsert(child.dir, []).push({ address, isRepeated });
      visit(child, `${address}.`, isRepeated);
    }
  };
  visit(root, '', false);
  return callers;
});

/** Describes the module of `instance` if an edit of its code can affect more than `instance`. */
export function findSharedModule(instance: ModuleInstance): SharedModule | undefined {
  let root = instance;
  while (root.parent) root = root.parent;
  if (root === instance) return undefined;
  const directory = instance.module.dir;
  const callers = getCallersByDirectory(root.module).get(directory) ?? [];
  const isOutsideRoot = directory.startsWith('..');
  const isShared = isOutsideRoot || callers.length > 1 || callers.some(({ isRepeated }) => isRepeated);
  return isShared ? { directory, callers, isOutsideRoot } : undefined;
}
