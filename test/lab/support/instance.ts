import type { TestContext } from 'vitest';
import { runSshwhy } from '../../support/cli.ts';
import { IMAGES, type LabAws, startAws } from './aws.ts';
import { type HostOptions, type LabHost, startHost } from './host.ts';
import { CALLER, createKey, tryLabCommand } from './lab.ts';
import { buildVpcFilter } from './vpc-filter.ts';

/** Assigns the instance's public IP to `host`, and loads nftables rules that filter packets as its VPC would. */
export async function syncHostWithInstance({ ec2 }: LabAws, instanceId: string, host: LabHost) {
  const { Reservations } = await ec2.describeInstances({ InstanceIds: [instanceId] });
  const instance = Reservations![0]!.Instances![0]!;
  await host.loadNftRules(await buildVpcFilter(ec2, instance));
  await host.setAddress(instance.State!.Name === 'running' ? instance.PublicIpAddress : undefined);
}

/** Runs `script` on `host` as SSM Agent does: from a file, with sh, as root and without HOME. */
function runAsSsmAgent({ pid }: LabHost, script: string) {
  const namespaces = ['--target', `${pid}`, '--net', '--mount', '--uts', '--pid'];
  const env = ['env', '-i', 'PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin'];
  const command = 'cat >/run/_script.sh && exec sh /run/_script.sh </dev/null';
  return tryLabCommand('nsenter', [...namespaces, ...env, 'sh', '-c', command], { stdin: script });
}

async function createNetwork({ ec2 }: LabAws) {
  const VpcId = (await ec2.createVpc({ CidrBlock: '10.0.0.0/16' })).Vpc!.VpcId!;
  const SubnetId = (await ec2.createSubnet({ VpcId, CidrBlock: '10.0.1.0/24' })).Subnet!.SubnetId!;
  const InternetGatewayId = (await ec2.createInternetGateway({})).InternetGateway!.InternetGatewayId!;
  await ec2.attachInternetGateway({ VpcId, InternetGatewayId });
  const RouteTableId = (await ec2.createRouteTable({ VpcId })).RouteTable!.RouteTableId!;
  await ec2.createRoute({ RouteTableId, DestinationCidrBlock: '0.0.0.0/0', GatewayId: InternetGatewayId });
  await ec2.associateRouteTable({ RouteTableId, SubnetId });
  const GroupId = (await ec2.createSecurityGroup({ VpcId, GroupName: 'web', Description: 'web' })).GroupId!;
  const { NetworkAcls } = await ec2.describeNetworkAcls({ Filters: [{ Name: 'vpc-id', Values: [VpcId] }] });
  return { VpcId, SubnetId, InternetGatewayId, RouteTableId, GroupId, NetworkAclId: NetworkAcls![0]!.NetworkAclId! };
}

export interface InstanceOptions {
  hasPublicIp?: boolean;
  /** The CIDR block from which the security group allows SSH. */
  allowedCidr?: string;
  host?: HostOptions;
  /** Registers the instance with Systems Manager, whose Run Command then runs scripts on the host. */
  hasSsmAgent?: boolean;
}

export type LabInstance = Awaited<ReturnType<typeof startLabInstance>>;

/**
 * Starts a healthy Ubuntu instance named `web` in a new account, for the duration of the test. Call `syncHost` after
 * changing the account.
 */
export async function startLabInstance({ onTestFinished }: TestContext, options: InstanceOptions = {}) {
  const { hasPublicIp = true, allowedCidr = `${CALLER}/32` } = options;
  const [aws, key] = await Promise.all([startAws(), createKey()]);
  onTestFinished(aws.close);
  const { ec2 } = aws;
  const [ids, host] = await Promise.all([createNetwork(aws), startHost({ users: { ubuntu: [key] }, ...options.host })]);
  onTestFinished(host.close);

  await ec2.authorizeSecurityGroupIngress({
    GroupId: ids.GroupId,
    IpPermissions: [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22, IpRanges: [{ CidrIp: allowedCidr }] }],
  });
  await ec2.importKeyPair({ KeyName: 'deploy', PublicKeyMaterial: Buffer.from(key.publicKey) });
  const { Instances } = await ec2.runInstances({
    ImageId: IMAGES.ubuntu,
    MinCount: 1,
    MaxCount: 1,
    KeyName: 'deploy',
    NetworkInterfaces: [
      { DeviceIndex: 0, SubnetId: ids.SubnetId, Groups: [ids.GroupId], AssociatePublicIpAddress: hasPublicIp },
    ],
    TagSpecifications: [{ ResourceType: 'instance', Tags: [{ Key: 'Name', Value: 'web' }] }],
  });
  const id = Instances![0]!.InstanceId!;
  if (options.hasSsmAgent) aws.ssm.agents.set(id, { runScript: (script) => runAsSsmAgent(host, script) });
  const syncHost = () => syncHostWithInstance(aws, id, host);
  await syncHost();

  return {
    id,
    ids,
    aws,
    ec2,
    host,
    key,
    syncHost,
    /** Runs the built command against this account. */
    runSshwhy: (...args: string[]) => runSshwhy(args, { env: aws.env }),
  };
}
