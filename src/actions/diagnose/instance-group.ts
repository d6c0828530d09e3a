import { isMissing } from '../../model/fact.ts';
import { isTerminated } from '../../model/instance.ts';
import { type FoundInstance, importInstanceSearch } from '../../sources/aws/index.ts';
import { ignoreInputError } from '../../util/input-error.ts';
import type { LiveRequest, TargetGroup } from './request.ts';
import type { SharedRun } from './shared-run.ts';

/** Ends the run of one target whose name turns out to be that of an Auto Scaling group or of several instances. */
export class InstanceGroupError extends Error {
  readonly groupName: string;
  readonly instances: FoundInstance[];

  constructor(groupName: string, instances: FoundInstance[]) {
    super(`${groupName} names a group of instances`);
    this.groupName = groupName;
    this.instances = instances;
  }
}

/** Lists the live instances that `name` matches now. Returns `undefined` if AWS does not respond. */
export async function listGroupInstances(
  shared: SharedRun,
  request: LiveRequest,
  name: string,
): Promise<FoundInstance[] | undefined> {
  const { findInstance, GroupMatchError } = await importInstanceSearch();
  try {
    const instance = await findInstance(await shared.getAwsSession(request), { kind: 'name', text: name });
    if (isMissing(instance)) return undefined;
    const details = instance?.network.instances.items[instance.instanceId];
    return instance && details && !isTerminated(details) ? [instance] : [];
  } catch (error) {
    if (error instanceof GroupMatchError) return error.instances;
    return ignoreInputError(error);
  }
}

/** Builds the group that applies `request` to each of `instances`. */
export function buildInstanceGroup(request: LiveRequest, name: string, instances: FoundInstance[]): TargetGroup {
  const members = instances.map((foundInstance) => {
    const { instanceId: id, scope } = foundInstance;
    const region = scope.requestedRegion && scope.region.value;
    return { label: id, request: { ...request, memberInstance: { id, region } }, hooks: { foundInstance } };
  });
  return { name, members: members.sort((left, right) => left.label.localeCompare(right.label)) };
}
