import { expect, onTestFinished, test } from 'vitest';
import type { Report } from '../../src/model/report.ts';
import { runSshwhy } from '../support/cli.ts';
import { IMAGES, type LabAws, startAws } from './support/aws.ts';

async function createInstanceInNewVpc({ ec2 }: LabAws, prefix: string) {
  const VpcId = (await ec2.createVpc({ CidrBlock: `${prefix}.0.0/16` })).Vpc!.VpcId!;
  const { Subnet } = await ec2.createSubnet({ VpcId, CidrBlock: `${prefix}.1.0/24` });
  const { GroupId } = await ec2.createSecurityGroup({ VpcId, GroupName: 'host', Description: 'host' });
  const { Instances } = await ec2.runInstances({
    ImageId: IMAGES.ubuntu,
    MinCount: 1,
    MaxCount: 1,
    SubnetId: Subnet!.SubnetId,
    SecurityGroupIds: [GroupId!],
  });
  return { VpcId, id: Instances![0]!.InstanceId! };
}

test('prints fixes that add the missing routes and security group rule for a VPC peering', async () => {
  const aws = await startAws();
  onTestFinished(aws.close);
  const [from, to] = [await createInstanceInNewVpc(aws, '10.1'), await createInstanceInNewVpc(aws, '10.2')];
  const { VpcPeeringConnection } = await aws.ec2.createVpcPeeringConnection({ VpcId: from.VpcId, PeerVpcId: to.VpcId });
  const { VpcPeeringConnectionId } = VpcPeeringConnection!;
  await aws.ec2.acceptVpcPeeringConnection({ VpcPeeringConnectionId });
  const diagnosePeering = async (): Promise<Report> =>
    (await runSshwhy([to.id, '--source', from.id, '--no-probe', '--json'], { env: aws.env })).json;

  const errors = (await diagnosePeering()).findings.filter(({ severity }) => severity === 'error');
  expect(errors.map(({ layer, fix }) => [layer, fix?.verified])).toEqual([
    ['route', true],
    ['route', true],
    ['security-group', true],
  ]);
  await aws.runShell(errors.flatMap(({ fix }) => fix!.commands));

  const { RouteTables = [] } = await aws.ec2.describeRouteTables({});
  const peeredRouteTables = RouteTables.filter(({ Routes = [] }) =>
    Routes.some((route) => route.VpcPeeringConnectionId === VpcPeeringConnectionId),
  );
  expect(peeredRouteTables.map(({ VpcId }) => VpcId).sort()).toEqual([from.VpcId, to.VpcId].sort());
  expect(await diagnosePeering()).toMatchObject({ verdict: 'ok' });
});
