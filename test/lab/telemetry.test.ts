import { join } from 'node:path';
import { CloudWatch } from '@aws-sdk/client-cloudwatch';
import { CloudWatchLogs } from '@aws-sdk/client-cloudwatch-logs';
import { expect, test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { REGION } from './support/aws.ts';
import { type LabInstance, startLabInstance } from './support/instance.ts';
import { CALLER } from './support/lab.ts';

const RUNNER = '198.51.100.9';
const SCANNER = '192.0.2.66';

function buildClientConfig({ aws }: LabInstance) {
  return {
    endpoint: aws.env.AWS_ENDPOINT_URL,
    region: REGION,
    credentials: { accessKeyId: 'lab', secretAccessKey: 'lab' },
  };
}

/** Creates a flow log with three inbound connections from each of `sources` at `time`. Returns the public IP. */
async function putFlowRecords(
  instance: LabInstance,
  time: number,
  sources: { address: string; action: string; packetCount: number }[],
) {
  const { ec2, ids, id } = instance;
  const { Reservations } = await ec2.describeInstances({ InstanceIds: [id] });
  const { PublicIpAddress, NetworkInterfaces } = Reservations![0]!.Instances![0]!;
  const { NetworkInterfaceId, PrivateIpAddress } = NetworkInterfaces![0]!;
  const logs = new CloudWatchLogs(buildClientConfig(instance));
  const stream = { logGroupName: 'flows', logStreamName: `${NetworkInterfaceId}-all` };
  await logs.createLogGroup({ logGroupName: 'flows' });
  await logs.createLogStream(stream);
  await ec2.createFlowLogs({
    ResourceType: 'VPC',
    ResourceIds: [ids.VpcId],
    TrafficType: 'ALL',
    LogGroupName: 'flows',
    DeliverLogsPermissionArn: 'arn:aws:iam::123456789012:role/flows',
  });
  const start = Math.floor(time / 1000);
  const logEvents = sources.flatMap(({ address, action, packetCount }) =>
    [50001, 50002, 50003].map((port) => ({
      timestamp: time,
      message: `2 123456789012 ${NetworkInterfaceId} ${address} ${PrivateIpAddress} ${port} 22 6 ${packetCount} 180 ${start} ${start + 30} ${action} OK`,
    })),
  );
  await logs.putLogEvents({ ...stream, logEvents });
  logs.destroy();
  return PublicIpAddress;
}

test('explains a timeout with the flow log and the metrics, also from saved evidence', async (context) => {
  const instance = await startLabInstance(context);
  const time = Date.now() - 400_000;
  await putFlowRecords(instance, time, [{ address: CALLER, action: 'ACCEPT', packetCount: 3 }]);
  const cloudWatch = new CloudWatch(buildClientConfig(instance));
  const Dimensions = [{ Name: 'InstanceId', Value: instance.id }];
  await cloudWatch.putMetricData({
    Namespace: 'AWS/EC2',
    MetricData: [{ MetricName: 'CPUUtilization', Dimensions, Timestamp: new Date(time), Value: 100 }],
  });
  cloudWatch.destroy();
  await instance.host.loadNftRules(
    'table inet hang { chain input { type filter hook input priority 0; tcp dport 22 drop; }; }',
  );
  const path = join(createDirectoryWithFiles({}), 'evidence.json');
  const { json } = await instance.runSshwhy(instance.id, '--json', '-i', instance.key.path, '--save', path);
  expect(json.verdict).toBe('fail');
  expect(json.findings[0].message).toContain('(1) the instance is overloaded');
  expect(json.findings).toContainEqual(
    expect.objectContaining({ code: 'flow-log-traffic', message: expect.stringContaining('no return traffic') }),
  );
  expect((await instance.runSshwhy('--snapshot', path, '--json')).json.findings).toEqual(json.findings);
});

test("finds a runner's address at the time of a logged timeout", async (context) => {
  const instance = await startLabInstance(context);
  const time = Date.now() - 3 * 3_600_000;
  const publicIp = await putFlowRecords(instance, time, [
    { address: RUNNER, action: 'REJECT', packetCount: 4 },
    { address: SCANNER, action: 'REJECT', packetCount: 1 },
  ]);
  const stdin = `${new Date(time + 60_000).toISOString()} ssh: connect to host ${publicIp} port 22: Connection timed out\n`;
  const { json } = await runSshwhy(['log', '--json', '-i', instance.key.path], { stdin, env: instance.aws.env });
  expect(json.verdict).toBe('fail');
  expect(json.findings).toContainEqual(
    expect.objectContaining({ code: 'flow-log-retrying-source', message: expect.stringContaining(RUNNER) }),
  );
  expect(JSON.stringify(json)).not.toContain(SCANNER);
});
