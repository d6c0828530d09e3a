import { relative } from 'node:path';
import { isIpAddress, isPublicAddress } from '../../model/address.ts';
import type { BuilderIssue } from '../../model/builder.ts';
import { SSH_PORT } from '../../model/defaults.ts';
import type { CandidateSelector } from '../../parsers/hcl/eval/candidates.ts';
import type { EvaluationScope } from '../../parsers/hcl/eval/scope.ts';
import { getCollectionItems, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import { type BlockView, isArgumentSet, type ResourceInstance, toBooleanFact } from '../terraform/index.ts';
import { getArgumentLocation, listItems, type PackerBuild } from './builds.ts';
import { createAttribute, createCall } from './legacy.ts';
import { findLocalPath } from './local-paths.ts';
import { type BuildResources, createFilter, listFilters, toObjectValue } from './resources.ts';

export interface LaunchContext {
  resources: BuildResources;
  selector: CandidateSelector;
  scope: EvaluationScope;
  /** The CIDR block that `temporary_security_group_source_public_ip` allows. */
  getCallerCidr(): string;
}

export function hasSetting(source: BlockView, name: string): boolean {
  return listItems(source.get(name)).length > 0 || (!source.getSyntax(name) && source.listBlocks(name).length > 0);
}

export function isEnabled(view: BlockView, name: string): boolean {
  return toBooleanFact(view.get(name)) === true;
}

export function getPortValue(source: BlockView, name: string): number | Unknown {
  const value = source.get(name);
  return value instanceof Unknown ? value : Number(value) || SSH_PORT;
}

/** Derives the instance that one `amazon-ebs` source launches, as Packer's network and security group steps do. */
export class LaunchPlanner {
  readonly issues: BuilderIssue[] = [];
  temporaryGroup?: ResourceInstance;
  private readonly address: string;
  private readonly source: BlockView;
  private readonly context: LaunchContext;

  constructor({ address, source }: PackerBuild, context: LaunchContext) {
    this.address = address;
    this.source = source;
    this.context = context;
  }

  /** Adds the resource of `type` that the source's `setting` describes. */
  private addResource(setting: string, type: string, values: Record<string, Value>): ResourceInstance {
    const { address, source } = this;
    const location = getArgumentLocation(source, setting);
    return this.context.resources.add({ address: `${address}.${setting}`, type, owner: source, location, values });
  }

  private listSettingFilters(setting: string): Value[] {
    return this.source.listBlocks(setting).flatMap(listFilters);
  }

  /** Returns the IDs that `query` finds. Records an issue and returns an `Unknown` if Packer rejects their count. */
  private findIds(setting: string, query: ResourceInstance, allowsSeveral: boolean): Value[] | Unknown {
    const value = query.getAttribute('ids');
    const ids = getCollectionItems(value);
    if (!ids) return new Unknown(value instanceof Unknown ? value : `${query.address} was not read`);
    if (ids.length === 1 || (ids.length > 1 && allowsSeveral)) return ids.toSorted();
    const { address: resource } = this;
    this.issues.push({ code: 'builder-filter-count', setting, count: ids.length, resource, location: query.location });
    return new Unknown(`${query.address} does not select one resource`);
  }

  private resolveVpc(): Value {
    const vpcId = this.source.get('vpc_id');
    const filter = this.listSettingFilters('vpc_filter');
    if (isArgumentSet(vpcId) || filter.length === 0) return vpcId || null;
    const query = this.addResource('vpc_filter', 'data.aws_vpcs', {
      filter: [...filter, createFilter('state', 'available')],
    });
    const ids = this.findIds('vpc_filter', query, false);
    return ids instanceof Unknown ? ids : (ids[0] ?? null);
  }

  private selectSubnet(setting: string, filter: Value[], allowsSeveral: boolean): Value {
    const { source, address } = this;
    const zone = source.get('availability_zone');
    const zoneFilter = isArgumentSet(zone) ? [createFilter('availability-zone', zone)] : [];
    const query = this.addResource(setting, 'data.aws_subnets', { filter: [...filter, ...zoneFilter] });
    const ids = this.findIds(setting, query, allowsSeveral);
    if (ids instanceof Unknown) return ids;
    // Sources with the same candidates share one selection: they do not interact, so no combination matters.
    const index = this.context.selector.selectIndex(ids.join(), ids.length, (item) => `Packer selects ${ids[item]}`);
    return index === undefined ? new Unknown(`${address} has too many candidate subnets`) : (ids[index] ?? null);
  }

  /** Returns `null` if EC2 selects a default subnet. */
  private resolveSubnet(vpcId: Value): Value {
    const { source, address } = this;
    if (isArgumentSet(source.get('subnet_id'))) return source.get('subnet_id');
    const filter = this.listSettingFilters('subnet_filter');
    if (filter.length > 0) {
      const allowsSeveral = source
        .listBlocks('subnet_filter')
        .some(
          (block) => block instanceof Unknown || ['most_free', 'random'].some((name) => toBooleanFact(block.get(name))),
        );
      return this.selectSubnet(
        'subnet_filter',
        vpcId ? [...filter, createFilter('vpc-id', vpcId)] : filter,
        allowsSeveral,
      );
    }
    const publicIp = toBooleanFact(source.get('associate_public_ip_address'));
    if (!vpcId && publicIp === null) return null;
    if (vpcId instanceof Unknown) return vpcId;
    const vpc = this.addResource(
      vpcId ? 'vpc_id' : 'default_vpc',
      'data.aws_vpc',
      vpcId ? { id: vpcId } : { default: true },
    );
    const isDefault = vpc.getAttribute('default');
    if (isDefault instanceof Unknown) return new Unknown(isDefault);
    if (!isDefault && (publicIp === null || isArgumentSet(source.get('vpc_id')))) {
      const issue = {
        problem: 'requires',
        setting: 'A VPC other than the default',
        others: ['subnet_id', 'subnet_filter'],
      } as const;
      this.issues.push({ code: 'builder-setting-invalid', ...issue, resource: address, location: vpc.location });
      return new Unknown(`${address} selects no subnet`);
    }
    if (publicIp === null) return null;
    const id = vpc.getAttribute('id');
    if (id instanceof Unknown) return publicIp === true ? null : new Unknown(id);
    return this.selectSubnet('associate_public_ip_address', [createFilter('vpc-id', id)], true);
  }

  private addTemporaryGroup(): Value {
    const { source, address, context } = this;
    const sshInterface = source.get('ssh_interface');
    const usesCallerIp = source.get('temporary_security_group_source_public_ip');
    const configuredCidrs = listItems(source.get('temporary_security_group_source_cidrs'));
    const listDefaultCidrs = (): Value[] => {
      if (usesCallerIp instanceof Unknown) return [usesCallerIp];
      if (toBooleanFact(usesCallerIp)) return [context.getCallerCidr()];
      return [sshInterface === 'ipv6' ? '::/0' : '0.0.0.0/0'];
    };
    const createRule = (protocol: string, port: Value, cidrs: Value[]): Value => {
      const isIpv6 = (cidr: Value): boolean => typeof cidr === 'string' && cidr.includes(':');
      const blocks = { cidr_blocks: cidrs.filter((cidr) => !isIpv6(cidr)), ipv6_cidr_blocks: cidrs.filter(isIpv6) };
      return toObjectValue({ protocol, from_port: port, to_port: port, ...blocks });
    };
    const cidrs = configuredCidrs.length > 0 ? configuredCidrs : listDefaultCidrs();
    this.temporaryGroup = context.resources.add({
      address: `${address}.temporary_security_group`,
      type: 'aws_security_group',
      owner: source,
      location: getArgumentLocation(source, 'temporary_security_group_source_cidrs'),
      values: {
        ingress: sshInterface === 'session_manager' ? [] : [createRule('tcp', getPortValue(source, 'ssh_port'), cidrs)],
        egress: [createRule('-1', 0, ['0.0.0.0/0', '::/0'])],
      },
    });
    return this.temporaryGroup.getAttribute('id');
  }

  private resolveSecurityGroups(vpcId: Value, subnetId: Value): Value {
    const { source } = this;
    const ids = [...listItems(source.get('security_group_id')), ...listItems(source.get('security_group_ids'))];
    if (ids.length > 0) return ids;
    const filter = this.listSettingFilters('security_group_filter');
    if (filter.length === 0) return [this.addTemporaryGroup()];
    const groupVpcId =
      vpcId ?? (subnetId && this.addResource('subnet_id', 'data.aws_subnet', { id: subnetId }).getAttribute('vpc_id'));
    const values = { filter: groupVpcId ? [...filter, createFilter('vpc-id', groupVpcId)] : filter };
    const matches = this.addResource('security_group_filter', 'data.aws_security_groups', values).getAttribute('ids');
    return matches instanceof Unknown ? new Unknown(matches) : matches;
  }

  private resolveImage(): Value {
    const { source, address } = this;
    const image = source.get('source_ami');
    const [query] = source.listBlocks('source_ami_filter');
    if (isArgumentSet(image) || !query) return image;
    if (query instanceof Unknown) return query;
    return this.context.resources.addImageQuery(`${address}.source_ami_filter`, source, query).getAttribute('id');
  }

  /** Returns a view whose `user_data` is that argument, or the contents of `user_data_file`. */
  private createUserDataView(): BlockView {
    const { source } = this;
    const { scope } = this.context;
    const path = source.get('user_data_file');
    const getSourceBlocks = (type: string): (BlockView | Unknown)[] =>
      type === 'metadata_options' ? source.listBlocks(type) : [];
    const view = { location: source.location, labels: [], listBlocks: getSourceBlocks };
    const location = getArgumentLocation(source, isArgumentSet(path) ? 'user_data_file' : 'user_data');
    const { rootDir } = scope.run.options;
    const localPath = typeof path === 'string' && path ? findLocalPath(rootDir, path) : undefined;
    const expression = localPath && createCall('file', { kind: 'literal', value: relative(rootDir, localPath) });
    const fileExpression = expression ? { expression, scope, location } : undefined;
    const unreadFile = path instanceof Unknown ? path : new Unknown('its user_data_file is not on this machine');
    const scopedExpression = isArgumentSet(path) ? fileExpression : source.getScopedExpression?.('user_data');
    const fileValue = expression ? scope.run.evaluateAt(location, () => scope.evaluate(expression)) : unreadFile;
    const value = isArgumentSet(path) ? fileValue : source.get('user_data');
    const attribute = scopedExpression && createAttribute('user_data', scopedExpression.expression, location);
    return {
      ...view,
      get: (name) => (name === 'user_data' ? value : null),
      getSyntax: (name) => (name === 'user_data' ? attribute : undefined),
      getScopedExpression: (name) => (name === 'user_data' ? scopedExpression : undefined),
    };
  }

  /** Looks up the ID of the instance that has the IP address or EC2 DNS name in `ssh_bastion_host`. */
  findBastionId(): string | undefined {
    const host = this.source.get('ssh_bastion_host');
    if (typeof host !== 'string' || !(isIpAddress(host) || host.endsWith('.amazonaws.com'))) return undefined;
    // A private IP is not unique in a region, so it does not identify an instance.
    if (isIpAddress(host) && !isPublicAddress(host)) return undefined;
    const filter = [createFilter(isIpAddress(host) ? 'ip-address' : 'dns-name', host)];
    const id = this.addResource('ssh_bastion_host', 'data.aws_instance', { filter }).getAttribute('id');
    return typeof id === 'string' ? id : undefined;
  }

  addInstance(): ResourceInstance {
    const { source, address } = this;
    const vpcId = this.resolveVpc();
    const subnetId = this.resolveSubnet(vpcId);
    const hasTemporaryProfile = hasSetting(source, 'temporary_iam_instance_profile_policy_document');
    const values = {
      ami: this.resolveImage(),
      subnet_id: subnetId,
      vpc_security_group_ids: this.resolveSecurityGroups(vpcId, subnetId),
      associate_public_ip_address: source.get('associate_public_ip_address'),
      availability_zone: source.get('availability_zone'),
      instance_type: source.get('instance_type'),
      key_name: source.get('ssh_keypair_name'),
      iam_instance_profile: hasTemporaryProfile ? 'temporary' : source.get('iam_instance_profile'),
      ipv6_address_count: source.get('ssh_interface') === 'ipv6' ? 1 : null,
    };
    const { location } = source;
    const fallback = this.createUserDataView();
    return this.context.resources.add({ address, type: 'aws_instance', owner: source, location, values, fallback });
  }
}
