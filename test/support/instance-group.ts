import type { Instance } from '@aws-sdk/client-ec2';
import { onTestFinished } from 'vitest';
import type { LiveRequest } from '../../src/actions/diagnose/request.ts';
import { buildAccount, DEMO_IDS, type DemoAccountOptions, PRIVATE_IP, REGION } from '../../src/cli/demo/account.ts';
import { startSshServer } from '../../src/cli/demo/ssh-server.ts';
import { AUTO_SCALING_GROUP_TAG } from '../../src/model/group.ts';
import { buildIsolatedEnv } from './cli.ts';
import { startFakeAws } from './fake-aws.ts';
import { key, keyPath, users } from './faults/live-commands.ts';

export const GROUP_NAME = 'web-asg';
export const SHARED_NAME = 'web';

export const getInstanceId = (index: number) => `i-${String(index).padStart(17, '0')}`;

/** Starts an account with `count` instances in `GROUP_NAME`, all named `SHARED_NAME`, and one loopback SSH server. */
export async function startInstanceGroup(count: number, options: DemoAccountOptions = {}) {
  const server = await startSshServer({ users });
  onTestFinished(server.close);
  const account = buildAccount({ port: server.port, key, ...options });
  const template = JSON.stringify({ ...account.Instances.pop(), LaunchTime: undefined });
  const addInstance = (overrides: Partial<Instance> = {}): Instance => {
    const index = account.Instances.length;
    const text = template
      .replaceAll(DEMO_IDS.instance, getInstanceId(index))
      .replaceAll(DEMO_IDS.interface, getInstanceId(index).replace('i-', 'eni-'))
      .replaceAll(PRIVATE_IP, `10.0.1.${index + 10}`);
    const Tags = [
      { Key: 'Name', Value: SHARED_NAME },
      { Key: AUTO_SCALING_GROUP_TAG, Value: GROUP_NAME },
    ];
    const instance = { ...JSON.parse(text), LaunchTime: new Date(Date.now() - 3_600_000), Tags, ...overrides };
    account.Instances.push(instance);
    return instance;
  };
  for (let index = 0; index < count; index++) addInstance();
  const aws = await startFakeAws({ regions: { [REGION]: account } });
  const request: LiveRequest = {
    target: GROUP_NAME,
    allowGroup: true,
    port: server.port,
    identities: [keyPath],
    sshConfig: 'none',
    probe: true,
    timeoutMs: 50_000,
    env: buildIsolatedEnv(aws.env),
  };
  const countCalls = (name: string) => aws.calls.filter(({ action }) => action === name).length;
  return { account, server, request, addInstance, countCalls, home: aws.HOME };
}
