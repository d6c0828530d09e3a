import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, type TestContext, test } from 'vitest';
import { AUTO_SCALING_GROUP_TAG } from '../../src/model/group.ts';
import type { Report } from '../../src/model/report.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { startWait } from '../support/wait.ts';
import { IMAGES } from './support/aws.ts';
import { type HostOptions, startHost } from './support/host.ts';
import { startLabInstance, syncHostWithInstance } from './support/instance.ts';

const GROUP_NAME = 'workers';

const listSymptoms = ({ targets }: Report) => targets.map(({ symptom }) => symptom);

/** Starts the public instance `web`, and returns a function that launches a member of `GROUP_NAME` next to it. */
async function startGroupAccount(context: TestContext, bastionOptions?: HostOptions) {
  const lab = await startLabInstance(context, { host: bastionOptions });
  const { ec2, ids, key, aws } = lab;
  await ec2.authorizeSecurityGroupIngress({
    GroupId: ids.GroupId,
    IpPermissions: [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22, IpRanges: [{ CidrIp: '10.0.0.0/16' }] }],
  });
  const launchMember = async (isPublic: boolean, options: HostOptions = {}) => {
    const { Instances } = await ec2.runInstances({
      ImageId: IMAGES.ubuntu,
      MinCount: 1,
      MaxCount: 1,
      KeyName: 'deploy',
      NetworkInterfaces: [
        { DeviceIndex: 0, SubnetId: ids.SubnetId, Groups: [ids.GroupId], AssociatePublicIpAddress: isPublic },
      ],
    });
    const { InstanceId: id = '', PrivateIpAddress: address } = Instances![0]!;
    const host = await startHost({
      users: { ubuntu: [key] },
      ...(!isPublic && { address, jumpHost: lab.host }),
      ...options,
    });
    context.onTestFinished(host.close);
    if (isPublic) await syncHostWithInstance(aws, id, host);
    // Tagged last, so that the product never sees an address that no lab host has.
    await ec2.createTags({ Resources: [id], Tags: [{ Key: AUTO_SCALING_GROUP_TAG, Value: GROUP_NAME }] });
    return { id, host };
  };
  const config = join(createScratchDirectory(), 'config');
  writeFileSync(config, `IdentityFile ${key.path}\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n`);
  const countBastionConnections = async () => (await lab.host.readSshdLog()).match(/Connection from/g)?.length;
  return { ...lab, launchMember, config, countBastionConnections };
}

describe.concurrent('an Auto Scaling group', () => {
  test('has one row for each instance, and fails if one refuses the connection', async (context) => {
    const { launchMember, runSshwhy, config } = await startGroupAccount(context);
    const [healthy, broken] = await Promise.all([launchMember(true), launchMember(true, { isListening: false })]);
    const { json, status } = await runSshwhy(GROUP_NAME, '-F', config, '--json');
    const symptoms = Object.fromEntries((json as Report).targets.map(({ id, symptom }) => [id, symptom]));
    context.expect([status, symptoms]).toEqual([1, { [healthy.id]: 'connected', [broken.id]: 'refused' }]);
    const { stdout } = await runSshwhy(GROUP_NAME, '-F', config);
    context.expect(stdout).toMatch(new RegExp(`OK +${healthy.id}`));
  });

  test('is reached through one connection to its jump host', async (context) => {
    const { launchMember, runSshwhy, config, countBastionConnections } = await startGroupAccount(context);
    for (let index = 0; index < 3; index++) await launchMember(false);
    const { json } = await runSshwhy(GROUP_NAME, '-J', 'web', '-F', config, '--json');
    context.expect([json.verdict, ...listSymptoms(json)]).toEqual(['ok', 'connected', 'connected', 'connected']);
    context.expect(await countBastionConnections()).toBe(1);
  });

  test('is waited for, including an instance that is launched meanwhile', async (context) => {
    const { launchMember, aws, config } = await startGroupAccount(context);
    const { host } = await launchMember(false, { isListening: false });
    const wait = startWait([GROUP_NAME, '-J', 'web', '-F', config, '--json'], aws.env);
    await wait.waitForPhase('refused');
    await launchMember(false);
    await host.startSshd();
    const { json, status } = await wait.result;
    context.expect([status, ...listSymptoms(json)]).toEqual([0, 'connected', 'connected']);
  });
});

describe.concurrent('scan -J --probe', () => {
  test.for([
    {
      name: 'accepts the key',
      hasKey: true,
      expectedVerdict: 'ok',
      expectedSymptoms: ['connected', 'connected', 'connected'],
    },
    { name: 'denies the login', hasKey: false, expectedVerdict: 'fail', expectedSymptoms: ['auth', null, null] },
  ])('connects once to a jump host that $name', async ({ hasKey, expectedVerdict, expectedSymptoms }, context) => {
    const lab = await startGroupAccount(context, hasKey ? {} : { users: { ubuntu: [] } });
    for (let index = 0; index < 2; index++) await lab.launchMember(false);
    const HOME = createScratchDirectory();
    mkdirSync(join(HOME, '.ssh'));
    copyFileSync(lab.config, join(HOME, '.ssh', 'config'));
    const { json } = await runSshwhy(['scan', '-J', 'web', '--probe', '--json'], { env: { ...lab.aws.env, HOME } });
    context.expect(listSymptoms(json), JSON.stringify(json.findings)).toEqual(expectedSymptoms);
    context.expect((json as Report).targets.map(({ verdict }) => verdict)).toEqual(Array(3).fill(expectedVerdict));
    context.expect(await lab.countBastionConnections()).toBe(1);
  });
});
