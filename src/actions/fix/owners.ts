import { type AdditionChange, getAdditionResourceId } from '../../model/addition.ts';
import type { ResourceOwner } from '../../model/fix-plan.ts';
import type { Network, Resource } from '../../model/network.ts';
import type { StateOwner } from '../../sources/terraform/index.ts';
import { ignoreInputError } from '../../util/input-error.ts';
import type { LiveRequest } from '../diagnose/request.ts';

function findResource({ securityGroups, acls, routeTables }: Network, id: string): Resource | undefined {
  return securityGroups.items[id] ?? acls.items[id] ?? routeTables.items[id];
}

function describeStateOwner(change: AdditionChange, { address, exclusiveLists }: StateOwner): ResourceOwner {
  const prefix = `Terraform manages ${getAdditionResourceId(change)} as ${address}`;
  const owner = { tool: 'terraform', name: address } as const;
  if (!exclusiveLists) {
    return { ...owner, nextRun: 'unknown', message: `${prefix}, which is in the state but not in the configuration.` };
  }
  if (exclusiveLists.includes(change.kind === 'add-route' ? 'route' : change.egress ? 'egress' : 'ingress')) {
    const message = `${prefix}, which declares the whole list: the next \`terraform apply\` removes this change.`;
    return { ...owner, nextRun: 'removes', message };
  }
  const message = `${prefix}. Its next apply keeps this change, but fails if the same entry is then declared.`;
  return { ...owner, nextRun: 'keeps', message };
}

function describeTaggedOwner({ id, stackName, hasTerraformHint }: Resource): ResourceOwner | undefined {
  if (stackName !== undefined) {
    const message = `CloudFormation stack ${stackName} manages ${id}. The change is drift from its template: a stack update normally keeps it, and one that replaces ${id} loses it.`;
    return { tool: 'cloudformation', name: stackName, nextRun: 'keeps', message };
  }
  if (!hasTerraformHint) return undefined;
  const message = `The name, description or tags of ${id} suggest that Terraform manages it. If it has inline rules or routes, the next \`terraform apply\` removes this change.`;
  return { tool: 'terraform', nextRun: 'unknown', message };
}

/**
 * Finds the tool that manages the resource of each of `changes`. A remote Terraform state is read only with
 * `isTerraformTarget`, since the user has then named it.
 */
export async function findOwners(
  changes: AdditionChange[],
  network: Network,
  request: Pick<LiveRequest, 'env' | 'dir' | 'variables' | 'timeoutMs'> & { isTerraformTarget: boolean },
  signal?: AbortSignal,
): Promise<(ResourceOwner | undefined)[]> {
  if (changes.length === 0) return [];
  const { findStateOwners } = await import('../../sources/terraform/index.ts');
  // The working directory may be unrelated to the target, so an unreadable state leaves only the hints.
  const stateOwners = await findStateOwners(
    { ...request, isLocalOnly: !request.isTerraformTarget },
    changes.map(getAdditionResourceId),
    signal,
  ).catch(ignoreInputError);
  return changes.map((change) => {
    const id = getAdditionResourceId(change);
    const stateOwner = stateOwners?.get(id);
    const resource = findResource(network, id);
    return stateOwner ? describeStateOwner(change, stateOwner) : resource && describeTaggedOwner(resource);
  });
}
