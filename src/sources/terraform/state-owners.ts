import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { ResourceId } from '../../model/network.ts';
import type { VariableFlag } from '../../model/preflight.ts';
import type { Environment } from '../../util/environment.ts';
import { hasInlineBlocks } from './aws/arguments.ts';
import type { Configuration } from './configuration.ts';
import { resolveDataDirectory } from './load/data-dir.ts';
import { openConfiguration } from './open.ts';
import { readState } from './plan/state.ts';

const RULE_BLOCK_TYPES = ['ingress', 'egress', 'route'] as const;
const OWNER_TYPE = /^aws_(default_)?(security_group|network_acl|route_table)$/;
const EXCLUSIVE_RULES_TYPE = 'aws_vpc_security_group_rules_exclusive';

/** The resource in a Terraform state that manages a security group, a network ACL or a route table. */
export interface StateOwner {
  address: string;
  /** The lists from which an apply removes undeclared entries. Absent if the configuration has no such resource. */
  exclusiveLists?: (typeof RULE_BLOCK_TYPES)[number][];
}

interface StateOwnerRequest {
  env: Environment;
  dir?: string;
  variables?: VariableFlag[];
  timeoutMs: number;
  /** If true, a remote state is an error instead of being read with `terraform state pull`. */
  isLocalOnly: boolean;
}

function listExclusiveLists(configuration: Configuration, address: string): StateOwner['exclusiveLists'] {
  const resource = configuration.findResource(address);
  if (!resource) return undefined;
  return RULE_BLOCK_TYPES.filter(
    (type) => resource.type === 'aws_default_network_acl' || hasInlineBlocks(resource, type),
  );
}

/** Finds the owners of `resourceIds` in the state of `request.dir`. Throws an `InputError` if it is unreadable. */
export async function findStateOwners(
  request: StateOwnerRequest,
  resourceIds: ResourceId[],
  signal: AbortSignal = new AbortController().signal,
): Promise<Map<ResourceId, StateOwner>> {
  const { env, dir = '.', variables = [] } = request;
  const owners = new Map<ResourceId, StateOwner>();
  const statePaths = [join(dir, 'terraform.tfstate'), resolveDataDirectory(resolve(dir), env)];
  if (request.isLocalOnly && !statePaths.some((path) => existsSync(path))) return owners;
  const loadedConfiguration = await openConfiguration({ path: dir, variables, env }, signal);
  const runOptions = { dir: resolve(dir), env, signal, timeoutMs: request.timeoutMs };
  const state = await readState(loadedConfiguration.root, runOptions, request.isLocalOnly);
  const configuration = loadedConfiguration.evaluate([state.supplier]);
  for (const { mode, type, address, attributes } of state.resources.values()) {
    const isExclusive = type === EXCLUSIVE_RULES_TYPE;
    const id = String(isExclusive ? attributes.security_group_id : attributes.id);
    if (mode !== 'managed' || !resourceIds.includes(id)) continue;
    if (isExclusive) owners.set(id, { address, exclusiveLists: ['ingress', 'egress'] });
    else if (OWNER_TYPE.test(type) && !owners.has(id))
      owners.set(id, { address, exclusiveLists: listExclusiveLists(configuration, address) });
  }
  return owners;
}
