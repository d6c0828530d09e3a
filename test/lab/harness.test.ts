import { readFileSync } from 'node:fs';
import { describe, test } from 'vitest';
import { detachGateway, NOLOGIN_SCRIPT, restrictOutboundPorts } from './support/faults.ts';
import { startHost } from './support/host.ts';
import { startLabInstance } from './support/instance.ts';
import { CALLER, createKey, runLabCommand, runOpenSsh } from './support/lab.ts';

describe.concurrent('the lab harness', () => {
  test("gives a host its own users, and preserves the caller's IP address", async (context) => {
    const { expect } = context;
    const passwd = readFileSync('/etc/passwd', 'utf8');
    const { host, key } = await startLabInstance(context);

    const login = await runOpenSsh(`ubuntu@${host.address}`, key, 'echo $USER $HOME $SSH_CLIENT');
    expect(login.stdout, login.stderr).toMatch(`ubuntu /home/ubuntu ${CALLER} `);
    expect((await runOpenSsh(`admin@${host.address}`, key)).stderr).toMatch('Permission denied');
    expect(await host.readSshdLog()).toMatch('Invalid user admin');
    expect(readFileSync('/etc/passwd', 'utf8')).toBe(passwd);

    await host.exec(NOLOGIN_SCRIPT);
    const loginDuringBoot = await runOpenSsh(`ubuntu@${host.address}`, key);
    expect(loginDuringBoot).toMatchObject({ status: 255, stderr: expect.stringMatching('System is booting up') });
  });

  test('makes a host behind a bastion reachable only through the bastion', async ({ expect, onTestFinished }) => {
    const key = await createKey();
    const bastion = await startHost({ address: '198.51.100.10', users: { ubuntu: [key] } });
    onTestFinished(bastion.close);
    const inner = await startHost({ address: '10.0.2.5', users: { ubuntu: [key] }, jumpHost: bastion });
    onTestFinished(inner.close);

    expect((await runOpenSsh('ubuntu@10.0.2.5', key, 'true', ['-oConnectTimeout=1'])).stderr).toMatch('timed out');
    const proxy = `-oProxyCommand=ssh -F /dev/null -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -i ${key.path} -W %h:%p ubuntu@198.51.100.10`;
    const login = await runOpenSsh('ubuntu@10.0.2.5', key, 'echo $SSH_CLIENT', [proxy]);
    expect(login.stdout, login.stderr).toMatch(/^198\.51\.100\.10 /);
  });

  test("corrects moto's responses where they differ from EC2's", async (context) => {
    const { expect } = context;
    const instance = await startLabInstance(context, { hasPublicIp: false });
    const { ec2, id, ids, key } = instance;
    await restrictOutboundPorts(instance, 443, 443);
    await detachGateway(instance);
    const { AllocationId, PublicIp } = await ec2.allocateAddress({ Domain: 'vpc' });
    await ec2.associateAddress({ AllocationId, InstanceId: id });

    const options = await instance.aws.runShell([
      'aws ec2 describe-vpc-block-public-access-options --region eu-west-1',
    ]);
    expect(JSON.parse(options).VpcBlockPublicAccessOptions.InternetGatewayBlockMode).toBe('off');
    const { NetworkAcls } = await ec2.describeNetworkAcls({ NetworkAclIds: [ids.NetworkAclId] });
    expect(NetworkAcls![0]!.Entries!.map((entry) => entry.RuleNumber)).toEqual([100, 100, 32767, 32767]);
    const { RouteTables } = await ec2.describeRouteTables({ RouteTableIds: [ids.RouteTableId] });
    expect(RouteTables![0]!.Routes!.map((route) => route.State)).toEqual(['active', 'blackhole']);
    const { KeyPairs } = await ec2.describeKeyPairs({ IncludePublicKey: true });
    const fingerprint = (await runLabCommand('ssh-keygen', ['-lf', key.path])).match(/SHA256:(\S+)/)![1];
    expect(KeyPairs![0]!.KeyFingerprint).toBe(`${fingerprint}=`);
    expect(PublicIp).toMatch(/^52\./);
    const response = await ec2.describeInstances({ Filters: [{ Name: 'ip-address', Values: [PublicIp!] }] });
    expect(response.Reservations![0]!.Instances![0]!.PublicIpAddress).toBe(PublicIp);
    const { NetworkInterfaces } = await ec2.describeNetworkInterfaces({});
    expect(NetworkInterfaces![0]!.PrivateIpAddresses![0]!.Association!.PublicIp).toBe(PublicIp);
  });
});
