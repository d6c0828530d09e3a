import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type TestContext, test } from 'vitest';
import { collectLiveEvidence } from '../../src/actions/diagnose/collect.ts';
import { buildSshArguments as sshArgumentsFor } from '../../src/actions/diagnose/ssh-arguments.ts';
import { buildSshArguments } from '../../src/engine/login/ssh-arguments.ts';
import type { Report } from '../../src/model/report.ts';
import { diagnose } from '../../src/rules/index.ts';
import { buildIsolatedEnv, createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { IMAGES } from './support/aws.ts';
import { startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { createKey, runLabCommand } from './support/lab.ts';

function writeConfig(...lines: string[]) {
  const path = join(createScratchDirectory(), 'config');
  const common = ['Host *', 'StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null', 'BatchMode yes', ''];
  writeFileSync(path, [...lines, ...common].join('\n'));
  return path;
}

function findSshCommands({ findings }: Report) {
  return findings.flatMap(({ fix }) => fix?.commands ?? []).filter((command) => command.startsWith('ssh '));
}

/** Starts a bastion named `web` and a private instance, whose key is in ~/.ssh under a non-default name. */
async function startPrivateInstance(context: TestContext) {
  const { ec2, ids, host, key, aws } = await startLabInstance(context);
  const GroupId = (await ec2.createSecurityGroup({ VpcId: ids.VpcId, GroupName: 'db', Description: 'db' })).GroupId!;
  await ec2.authorizeSecurityGroupIngress({
    GroupId,
    IpPermissions: [{ IpProtocol: 'tcp', FromPort: 22, ToPort: 22, UserIdGroupPairs: [{ GroupId: ids.GroupId }] }],
  });
  const { Instances } = await ec2.runInstances({
    ...{ ImageId: IMAGES.ubuntu, MinCount: 1, MaxCount: 1, KeyName: 'deploy' },
    NetworkInterfaces: [{ DeviceIndex: 0, SubnetId: ids.SubnetId, Groups: [GroupId], AssociatePublicIpAddress: false }],
  });
  const { InstanceId, PrivateIpAddress } = Instances![0]!;
  const inner = await startHost({ address: PrivateIpAddress, users: { ubuntu: [key] }, jumpHost: host });
  context.onTestFinished(inner.close);
  const HOME = join(createScratchDirectory(), "user's home");
  mkdirSync(join(HOME, '.ssh'), { recursive: true });
  copyFileSync(key.path, join(HOME, '.ssh', 'deploy.pem'));
  /** Runs sshwhy with `args` and returns the ssh commands in its fixes. */
  const listSshCommands = async (...args: string[]) => {
    const report: Report = (await runSshwhy(['--json', ...args], { env: { ...aws.env, HOME } })).json;
    return findSshCommands(report);
  };
  const env = buildIsolatedEnv({ ...aws.env, HOME });
  const request = {
    target: InstanceId!,
    jump: 'web',
    sshConfig: writeConfig(),
    identities: [],
    timeoutMs: 60_000,
    probe: true,
    env,
  };
  return {
    request,
    id: InstanceId!,
    address: PrivateIpAddress!,
    bastionAddress: host.address!,
    key,
    listSshCommands,
  };
}

const runPrintedCommand = (command: string) => runLabCommand('sh', ['-c', `${command} 'echo $SSH_CONNECTION'`]);

test('every printed command logs in', async (context) => {
  const { id, address, bastionAddress, key, listSshCommands } = await startPrivateInstance(context);
  const gate = ['Host gate', `HostName ${bastionAddress}`, 'User ubuntu', `IdentityFile ${key.path}`];
  const proxyCommand = `ProxyCommand ssh -F ${writeConfig(...gate)} -W %h:%p gate`;
  for (const { name, args } of [
    { name: 'a jump host whose key was found in ~/.ssh', args: ['-F', writeConfig(), '-J', 'web', id] },
    { name: 'a jump host that is an alias', args: ['-F', writeConfig(...gate), '-J', 'gate', id] },
    {
      name: 'an alias with a ProxyCommand',
      args: ['-F', writeConfig('Host db', `HostName ${address}`, proxyCommand), 'db'],
    },
  ]) {
    const commands = await listSshCommands(...args);
    const outputs = await Promise.all(commands.map(runPrintedCommand));
    context.expect(outputs, name).toContainEqual(context.expect.stringContaining(` ${address} 22`));
  }
}, 120_000);

test('the arguments of sshArgumentsFor log in through a jump host', async (context) => {
  const { address, request } = await startPrivateInstance(context);
  const sshArguments = await sshArgumentsFor(request, await collectLiveEvidence(request));
  context.expect(await runLabCommand('ssh', [...sshArguments, 'echo $SSH_CONNECTION'])).toContain(` ${address} 22`);
});

test('the command for a suggested jump host logs in', async (context) => {
  const { address, request } = await startPrivateInstance(context);
  // moto has no wildcard filter with which to find the jump host, so the evidence is derived from a run through it.
  const evidence = await collectLiveEvidence(request);
  const [bastion, target] = evidence.targets;
  const directTarget = {
    ...target!,
    ...{ via: undefined, probe: null, host: null, source: bastion!.source, jumpCandidates: [bastion!.id] },
    destination: { ...target!.destination!, kind: 'public' as const },
  };
  const commands = findSshCommands(diagnose({ ...evidence, targets: [directTarget] }));
  context.expect(commands).toHaveLength(1);
  context.expect(await runPrintedCommand(commands[0]!)).toContain(` ${address} 22`);
});

test('a chain keeps the user, port and key of each jump host', async (context) => {
  const [outerKey, middleKey, innerKey] = await Promise.all([createKey(), createKey(), createKey()]);
  const outer = await startHost({
    address: '198.51.100.77',
    users: { alice: [outerKey] },
    sshdConfig: ['Port 2201', 'Port 22'],
  });
  context.onTestFinished(outer.close);
  const middle = await startHost({ address: '10.0.2.5', users: { bob: [middleKey] }, jumpHost: outer });
  context.onTestFinished(middle.close);
  const inner = await startHost({ address: '10.0.3.5', users: { carol: [innerKey] }, jumpHost: middle });
  context.onTestFinished(inner.close);
  const identity = join(createScratchDirectory(), "it's 100%h $key");
  copyFileSync(outerKey.path, identity);
  const configFile = writeConfig();
  const sshArguments = buildSshArguments({ configFile, user: 'carol', host: '10.0.3.5', identity: innerKey.path }, [
    { user: 'alice', host: '198.51.100.77', port: 2201, identity },
    { user: 'bob', host: '10.0.2.5', identity: middleKey.path },
  ]);
  context.expect(await runLabCommand('ssh', [...sshArguments, 'whoami'])).toBe('carol\n');
  context.expect(await outer.readSshdLog()).toContain('on 198.51.100.77 port 2201');
});
