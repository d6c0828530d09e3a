import { createSymbolicReference } from '../../../parsers/hcl/eval/access.ts';
import type { CandidateSelector } from '../../../parsers/hcl/eval/candidates.ts';
import { PartlyKnownList, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { type BlockView, type Configuration, findReferencedResource, type ResourceInstance } from '../configuration.ts';
import { isArgumentSet, listSetElements } from './arguments.ts';

const GROUP_TYPE = 'aws_autoscaling_group';

export interface GroupConfiguration extends Configuration {
  /** Lists one instance of each Auto Scaling group. Absent unless `addGroupInstances` was applied. */
  listGroupInstances?(): ResourceInstance[];
}

/** By argument of `aws_instance`, the equivalent argument of `aws_launch_configuration`. */
const LAUNCH_CONFIGURATION_ARGUMENTS = new Map([
  ['ami', 'image_id'],
  ['vpc_security_group_ids', 'security_groups'],
  ...['key_name', 'instance_type', 'associate_public_ip_address', 'iam_instance_profile'].map(
    (name): [string, string] => [name, name],
  ),
]);

/** Returns the launch configuration of `group`, or `null` if it uses a launch template. */
export function findLaunchConfiguration(
  configuration: Configuration,
  group: ResourceInstance,
): ResourceInstance | Unknown | null {
  const name = group.type === GROUP_TYPE ? group.get('launch_configuration') : null;
  if (!isArgumentSet(name)) return null;
  const resource =
    findReferencedResource(configuration, name) ??
    configuration
      .listResources('aws_launch_configuration')
      .find((candidate) => [candidate.getAttribute('name'), candidate.getAttribute('id')].includes(name));
  if (resource?.type === 'aws_launch_configuration' && resource.mode === 'managed') return resource;
  if (name instanceof Unknown && !name.reference) return name;
  return new Unknown(`the launch configuration of ${group.address} is not in this configuration`);
}

function listChildBlocks(blocks: (BlockView | Unknown)[], type: string): (BlockView | Unknown)[] {
  return blocks.flatMap((block) => (block instanceof Unknown ? block : block.listBlocks(type)));
}

/** Lists the launch templates of `group`, each in the form of the `launch_template` block of an instance. */
function listLaunchTemplates(group: ResourceInstance): (BlockView | Unknown)[] {
  const policies = listChildBlocks(group.listBlocks('mixed_instances_policy'), 'launch_template');
  // An unknown number of overrides is nearly always a list of instance types.
  const overrides = listChildBlocks(policies, 'override').filter((block) => !(block instanceof Unknown));
  const specifications = listChildBlocks([...policies, ...overrides], 'launch_template_specification').map(
    (block): BlockView | Unknown =>
      block instanceof Unknown
        ? block
        : {
            location: block.location,
            labels: [],
            get: (name) => block.get(name === 'version' ? name : `launch_template_${name}`),
            getSyntax: () => undefined,
            listBlocks: () => [],
          },
  );
  return [...group.listBlocks('launch_template'), ...specifications];
}

function describeSubnet(subnet: Value | undefined, index: number): string {
  if (typeof subnet === 'string') return subnet;
  return (subnet instanceof Unknown && subnet.reference?.address) || `its subnet number ${index + 1}`;
}

/** Presents one instance of `group` with the arguments of an `aws_instance`. `selector` picks its subnet and template. */
function createGroupInstance(
  configuration: Configuration,
  group: ResourceInstance,
  selector: CandidateSelector | undefined,
): ResourceInstance {
  const { address, mode, type, name, key, module, block, uncertainty, location, labels } = group;
  const selectItem = <Item>(
    noun: string,
    items: Item[],
    describe: (index: number) => string,
  ): Item | Unknown | null => {
    if (items.length <= 1) return items[0] ?? null;
    const formatCondition = (index: number): string => `${address} launches an instance ${describe(index)}`;
    const index = selector?.selectIndex(`${address} ${noun}`, items.length, formatCondition);
    return items[index ?? -1] ?? new Unknown(`${address} has too many ${noun} to check each`);
  };
  const selectSubnet = (): Value => {
    const list = group.get('vpc_zone_identifier');
    const subnets = [...listSetElements(list), ...(list instanceof PartlyKnownList ? [list] : [])];
    return selectItem('subnets', subnets, (index) => `in ${describeSubnet(subnets[index], index)}`);
  };
  const get = (argument: string): Value => {
    if (argument === 'subnet_id') return selectSubnet();
    if (argument === 'launch_configuration') return group.get(argument);
    const equivalent = LAUNCH_CONFIGURATION_ARGUMENTS.get(argument);
    const source = equivalent ? findLaunchConfiguration(configuration, group) : null;
    return source instanceof Unknown ? source : (source?.get(equivalent ?? '') ?? null);
  };
  return {
    ...{ address, mode, type, name, key, module, block, uncertainty, location, labels },
    get,
    getSyntax: (argument) => group.getSyntax(argument),
    getProvider: () => group.getProvider(),
    getAttribute: (attribute) => get(attribute) ?? createSymbolicReference(address, attribute),
    listBlocks: (blockType) => {
      if (blockType === 'launch_template') {
        const template = selectItem('templates', listLaunchTemplates(group), (index) => `from template ${index + 1}`);
        return template ? [template] : [];
      }
      const source = blockType === 'metadata_options' ? findLaunchConfiguration(configuration, group) : null;
      return source instanceof Unknown ? [source] : (source?.listBlocks(blockType) ?? []);
    },
  };
}

/** Returns `configuration` with each Auto Scaling group represented by one of its instances. */
export function addGroupInstances(
  configuration: Configuration,
  selector: CandidateSelector | undefined,
): GroupConfiguration {
  const toInstance = memoizeByObject((group: ResourceInstance) => createGroupInstance(configuration, group, selector));
  return {
    ...configuration,
    listGroupInstances: () =>
      configuration
        .listResources(GROUP_TYPE)
        .filter((group) => ![0, '0'].includes(group.get('max_size') as string))
        .map(toInstance),
    findResource: (address) => {
      const resource = configuration.findResource(address);
      return resource?.type === GROUP_TYPE && resource.mode === 'managed' ? toInstance(resource) : resource;
    },
  };
}
