import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, type TestContext } from 'vitest';
import { formatErrorXml } from '../../../src/cli/demo/ec2-xml.ts';
import { listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH } from '../../support/cli.ts';
import { EXTENDED_TIMEOUTS_ENV } from '../../support/clock.ts';
import { deleteRoute, denySshInAcl, restrictOutboundPorts } from './faults.ts';
import { type LabInstance, startLabInstance } from './instance.ts';
import { runOpenSsh } from './lab.ts';

export type Blocker = 'group' | 'acl' | 'route';

export interface ApiCall {
  action: string;
  kind: 'read' | 'dry-run' | 'write';
  /** Whether the call has been passed to the account. */
  phase: 'before' | 'after';
}

/** Returns an error to respond with, `drop` to close the connection without a response, or nothing to continue. */
type CallFault = { code: string; status: number } | 'drop' | undefined;
type CallHook = (call: ApiCall) => CallFault | Promise<CallFault>;

/** Starts a proxy that passes each call to `proxy.hook` twice, and calls `afterWrite` before a write's response. */
async function startApiProxy(upstreamUrl: string, afterWrite: () => Promise<void>) {
  const proxy: { hook?: CallHook } = {};
  const server = createServer(async (request, response) => {
    const { hook } = proxy;
    const applyFault = (fault: CallFault) => {
      if (fault === 'drop') response.destroy();
      else if (fault) response.writeHead(fault.status).end(formatErrorXml(fault.code, 'Injected fault.', 'id'));
      return fault !== undefined;
    };
    try {
      const body = await text(request);
      const params = new URLSearchParams(body);
      const action = params.get('Action') ?? 'DescribeInstanceInformation';
      const isRead = /^(Describe|Get|Search)/.test(action);
      const kind = params.get('DryRun') === 'true' ? 'dry-run' : isRead ? 'read' : 'write';
      if (applyFault(await hook?.({ action, kind, phase: 'before' }))) return;
      // moto ignores DryRun for network ACL entries and routes, and makes the change.
      if (kind === 'dry-run') return void applyFault({ code: 'DryRunOperation', status: 412 });
      const { host, connection, 'content-length': _, ...headers } = request.headers as Record<string, string>;
      const upstreamResponse = await fetch(upstreamUrl, { method: 'POST', headers, body });
      const xml = await upstreamResponse.text();
      if (kind === 'write') await afterWrite();
      if (applyFault(await hook?.({ action, kind, phase: 'after' }))) return;
      // moto crashes on an entry that does not exist.
      if (action === 'DeleteNetworkAclEntry' && upstreamResponse.status === 500)
        applyFault({ code: 'InvalidNetworkAclEntry.NotFound', status: 400 });
      else response.writeHead(upstreamResponse.status).end(xml);
    } catch {
      // The client was killed, or the test has ended.
      response.destroy();
    }
  });
  return Object.assign(proxy, await listenOnLoopback(server));
}

/** Reads everything that `fix` may change, including the IDs and tags of rules. */
async function readAccount({ ec2, ids }: LabInstance) {
  const [{ SecurityGroupRules }, { NetworkAcls }, { RouteTables }] = await Promise.all([
    ec2.describeSecurityGroupRules({ Filters: [{ Name: 'group-id', Values: [ids.GroupId] }] }),
    ec2.describeNetworkAcls({ NetworkAclIds: [ids.NetworkAclId] }),
    ec2.describeRouteTables({ RouteTableIds: [ids.RouteTableId] }),
  ]);
  return {
    rules: SecurityGroupRules!,
    entries: NetworkAcls![0]!.Entries!,
    routes: RouteTables![0]!.Routes!,
    tags: [NetworkAcls, RouteTables].flatMap((resources) => resources![0]!.Tags ?? []),
  };
}

/**
 * Starts an instance that `blockers` make unreachable. Its packet filter follows each write of sshwhy, unless
 * `shouldFilter` is false.
 */
export async function startBlockedInstance(context: TestContext, blockers: Blocker[], shouldFilter = true) {
  const instance = await startLabInstance(context, {
    allowedCidr: blockers.includes('group') ? '198.51.100.0/24' : '203.0.113.0/24',
  });
  if (blockers.includes('acl')) {
    await restrictOutboundPorts(instance, 443, 443);
    // Only an allow entry with a lower number can override this one.
    await denySshInAcl(instance, '0.0.0.0/0');
  }
  if (blockers.includes('route')) await deleteRoute(instance);
  let lastSync = instance.syncHost();
  const syncHost = () => (lastSync = lastSync.then(instance.syncHost));
  await lastSync;
  const proxy = await startApiProxy(
    instance.aws.env.AWS_ENDPOINT_URL,
    async () => void (shouldFilter && (await syncHost())),
  );
  context.onTestFinished(proxy.close);
  const original = await readAccount(instance);
  const defaultEnv = {
    ...instance.aws.env,
    ...EXTENDED_TIMEOUTS_ENV,
    AWS_ENDPOINT_URL: `http://127.0.0.1:${proxy.port}`,
    HOME: createScratchDirectory(),
  };
  const destination = `ubuntu@${instance.host.address}`;

  function startSshwhy(args: string[], env: Record<string, string> = {}) {
    const child = spawn(process.execPath, [LAUNCHER_PATH, ...args], {
      env: buildIsolatedEnv({ ...defaultEnv, ...env }),
    });
    context.onTestFinished(() => void child.kill('SIGKILL'));
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) child[name].on('data', (chunk) => (output[name] += chunk));
    const result = once(child, 'close').then(([code, signal]) => ({ status: code ?? signal, ...output }));
    return { child, output, result };
  }

  return {
    ...instance,
    proxy,
    original,
    destination,
    fixArguments: ['fix', instance.id, '--yes', '-i', instance.key.path],
    startSshwhy,
    readAccount: () => readAccount(instance),
    /** Runs sshwhy, asserts that it exits with `expectedStatus`, and returns its output. */
    async expectExit(expectedStatus: number, args: string[], env?: Record<string, string>) {
      const { status, stdout, stderr } = await startSshwhy(args, env).result;
      expect(status, `sshwhy ${args.join(' ')}\n${stdout}${stderr}`).toBe(expectedStatus);
      return stdout + stderr;
    },
    expectUnchanged: async (message?: string) => expect(await readAccount(instance), message).toEqual(original),
    expectLogin: async () =>
      expect(await runOpenSsh(destination, instance.key, 'whoami')).toMatchObject({ status: 0, stdout: 'ubuntu\n' }),
    async expectBlocked() {
      const { stderr } = await runOpenSsh(destination, instance.key, 'true', ['-oConnectTimeout=1']);
      expect(stderr).toContain('port 22: Connection timed out');
    },
  };
}

export type BlockedInstance = Awaited<ReturnType<typeof startBlockedInstance>>;
