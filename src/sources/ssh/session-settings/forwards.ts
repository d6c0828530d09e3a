import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname } from 'node:path';
import type { Client } from 'ssh2';
import type { SettingIssue } from '../../../model/setting-issue.ts';
import type { ClientSettings } from '../client.ts';
import type { PortForward } from '../config/session-settings.ts';
import { findDirectoryError } from './control-path.ts';

async function listBindAddresses({ bindAddress }: PortForward, { session, family }: ClientSettings): Promise<string[]> {
  const isWildcard = bindAddress === undefined ? session?.gatewayPorts : ['', '*'].includes(bindAddress);
  if (!isWildcard && bindAddress !== undefined && bindAddress !== 'localhost') {
    const results = await lookup(bindAddress, { all: true, family }).catch(() => []);
    return results.map(({ address }) => address);
  }
  const addresses = isWildcard ? { 4: '0.0.0.0', 6: '::' } : { 4: '127.0.0.1', 6: '::1' };
  return family ? [addresses[family]] : Object.values(addresses);
}

/** Returns the error code, if any. The listener stays open until `listeners` is disposed. */
async function bindPort(host: string, port: number, listeners: DisposableStack): Promise<string | undefined> {
  const server = createServer((socket) => socket.destroy());
  listeners.defer(() => void server.close());
  try {
    await once(server.listen({ host, port, ipv6Only: host === '::' }), 'listening');
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code ?? 'EINVAL';
  }
}

async function findBindError(
  forward: PortForward,
  settings: ClientSettings,
  listeners: DisposableStack,
): Promise<string | undefined> {
  const { listener, port } = forward;
  if (port === undefined) {
    if (existsSync(listener) && !settings.session?.unlinksSockets) return 'EADDRINUSE';
    return findDirectoryError(dirname(listener));
  }
  const addresses = await listBindAddresses(forward, settings);
  const errorCodes = await Promise.all(addresses.map((address) => bindPort(address, port, listeners)));
  // ssh needs only one of the addresses.
  return errorCodes.includes(undefined) ? undefined : (errorCodes[0] ?? 'ENOTFOUND');
}

/** Binds the local ports together, as ssh does, and releases them at once. No traffic is forwarded. */
export async function checkLocalForwards(settings: ClientSettings): Promise<SettingIssue[]> {
  const issues: SettingIssue[] = [];
  using listeners = new DisposableStack();
  for (const forward of settings.session?.requiredForwards ?? []) {
    const { keyword, listener } = forward;
    const errorCode = keyword !== 'RemoteForward' && (await findBindError(forward, settings, listeners));
    if (errorCode) issues.push({ code: 'port-forward-fails', keyword, listener, errorCode });
  }
  return issues;
}

/** Requests the forward and cancels it at once. ssh2 rejects a connection that arrives in between. */
function isForwardAccepted(client: Client, bindAddress: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    client.forwardIn(bindAddress, port, (error, boundPort) => {
      if (error) resolve(false);
      else client.unforwardIn(bindAddress, boundPort, () => resolve(true));
    });
  });
}

/** `client` is absent when the system's ssh made the connection. */
export async function checkRemoteForwards(
  forwards: PortForward[],
  client: Client | undefined,
): Promise<SettingIssue[]> {
  const issues: SettingIssue[] = [];
  for (const { keyword, listener, port, bindAddress = 'localhost' } of forwards) {
    // sshd would leave the file of a Unix socket on the host.
    if (!client || port === undefined) issues.push({ code: 'ssh-setting-unheeded', keyword: 'RemoteForward' });
    else if (!(await isForwardAccepted(client, bindAddress === '*' ? '' : bindAddress, port))) {
      issues.push({ code: 'port-forward-fails', keyword, listener });
    }
  }
  return issues;
}
