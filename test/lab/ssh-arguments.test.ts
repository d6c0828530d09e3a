import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { buildSshArguments } from '../../src/actions/diagnose/ssh-arguments.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../support/cli.ts';
import { createKey, runLabCommand } from './support/lab.ts';

const account = vi.hoisted(() => ({ username: 'me', homedir: '' }));
// As for most users, HOME equals the home directory in the passwd entry, which is the one that ssh uses.
vi.mock('node:os', async (original) => ({ ...(await original<object>()), userInfo: () => account }));

function buildConnectedTarget(id: string, address: string, user: string, key: string, port = 22) {
  const attempts = [{ startMs: 0, stages: [], outcome: 'succeeded', login: { user, acceptedKey: 'SHA256:k' } }];
  const keys = [{ label: key, origin: 'default', fingerprint: 'SHA256:k' }];
  const scope = { region: { value: 'eu-west-1' } };
  return { id, instanceId: id, scope, host: { value: address }, port: { value: port }, keys, probe: { attempts } };
}

/** Builds the ssh arguments for `request` and `targets`, and returns the output of `ssh -G` for them. */
async function resolveSshSettings(request: object, targets: object[]) {
  account.homedir = createScratchDirectory();
  const sshConfig = join(account.homedir, 'config');
  writeFileSync(sshConfig, 'ForwardAgent yes\n');
  const env = buildIsolatedEnv({ HOME: account.homedir });
  const fullRequest = { identities: [], timeoutMs: 20_000, probe: true, env, sshConfig, ...request };
  return runLabCommand('ssh', ['-G', ...(await buildSshArguments(fullRequest as any, { targets } as any))]);
}

it('connects to each instance by IP address, with the user and key that logged in', async () => {
  const key = await createKey();
  const settings = await resolveSshSettings({ target: 'web', jump: 'i-0abc123def4567890', port: 2222 }, [
    buildConnectedTarget('i-0abc123def4567890', '198.51.100.9', 'ec2-user', '/keys/outer'),
    buildConnectedTarget('i-0abc123def4567891', '10.0.2.5', 'ubuntu', key.path, 2222),
  ]);
  const lines = ['user ubuntu', 'hostname 10.0.2.5', 'port 2222', `identityfile ${key.path}`, 'forwardagent yes'];
  expect(settings.split('\n')).toEqual(expect.arrayContaining(lines));
  expect(settings).toMatch(/^proxycommand ssh -W .*-l ec2-user .*-i \/keys\/outer .*HostName=198\.51\.100\.9/m);
});

it('uses the tunnel through which the probe connected', async () => {
  const id = 'i-0abc123def4567890';
  const settings = await resolveSshSettings({ target: 'web', via: 'ssm' }, [
    { ...buildConnectedTarget(id, '10.0.2.5', 'ubuntu', '/keys/inner'), tunnelType: 'ssm' },
  ]);
  expect(settings).toMatch(new RegExp(`^proxycommand aws ssm start-session --target ${id} .*--region eu-west-1`, 'm'));
});
