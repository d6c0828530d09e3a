import {
  type AbsentResource,
  type ProvisionerConnection,
  type ProvisioningState,
  stripInstanceKeys,
} from '../../../model/iac.ts';
import type { ResourceId } from '../../../model/network.ts';
import { findPossiblyZeroCount } from '../aws/arguments.ts';
import { buildAwsModel } from '../aws/index.ts';
import type { AwsModel, LookupResults } from '../aws/model.ts';
import { isImported } from '../aws/preexisting.ts';
import type { Configuration, ResourceInstance } from '../configuration.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import type { TerraformPlan } from '../plan/index.ts';

export function findExistenceDowngrade(resource: ResourceInstance): ProvisionerConnection['downgradeReason'] {
  const unknownCount = findPossiblyZeroCount(resource);
  return unknownCount && { kind: 'may-not-exist', reason: unknownCount.reason };
}

/** Returns why a failure of this connection would not necessarily fail the apply. */
export function findConnectionDowngradeReason(
  { plan, requireSsh }: { plan?: TerraformPlan; requireSsh: boolean },
  { resource, onFailure, when }: ConnectionSettings,
): ProvisionerConnection['downgradeReason'] {
  // The destroy-time provisioners of a new resource still count, so their problems are reported before it is created.
  const isSkippedByPlan =
    plan?.resources.has(resource.address) &&
    plan.getAction(resource.address) !== 'create' &&
    !plan.runsProvisioners(resource.address, when);
  if (isSkippedByPlan && !requireSsh) return { kind: 'not-required' };
  const isInState = ({ address }: { address: string }): boolean =>
    stripInstanceKeys(address) === stripInstanceKeys(resource.address);
  if (resource.block.type === 'removed' && plan && !plan.prior.some(isInState)) return { kind: 'not-required' };
  if (onFailure === 'continue') return { kind: 'continues' };
  if (when === 'create' && isImported(resource) && !requireSsh) {
    return {
      kind: 'may-not-exist',
      reason: `${resource.address} is imported, and only a plan shows whether it will be replaced`,
    };
  }
  return findExistenceDowngrade(resource);
}

export type WorstCaseStateBuilder = (
  resource: ResourceInstance,
  instanceIds: ResourceId[],
) => ProvisioningState | undefined;

/**
 * Creates a function that builds the worst-case network for a destroy-time provisioner, in which only the dependencies
 * of its resource still exist.
 */
export function createWorstCaseStateBuilder(
  configuration: Configuration,
  existing: LookupResults,
): WorstCaseStateBuilder {
  const absentResources = new Map<ResourceId, AbsentResource>();
  const worstCaseConfiguration: Configuration = {
    ...configuration,
    dependsOn: (later, earlier) =>
      later.block !== earlier.block && !absentResources.has(later.address) && !configuration.dependsOn(earlier, later),
  };
  let model: AwsModel | undefined;
  return (resource, instanceIds) => {
    model ??= buildAwsModel(worstCaseConfiguration, existing);
    absentResources.clear();
    const worstCaseState = model.buildProvisioningState(resource, 'destroy', instanceIds);
    // One absent resource can hide another, as a missing association hides the routes of its table, so repeat until
    // none is left.
    for (
      let provisioningState = worstCaseState;
      provisioningState?.absentResources.length;
      provisioningState = model.buildProvisioningState(resource, 'destroy', instanceIds)
    ) {
      for (const absentResource of provisioningState.absentResources)
        absentResources.set(absentResource.address, absentResource);
    }
    return worstCaseState && { network: worstCaseState.network, absentResources: [...absentResources.values()] };
  };
}
