import { connect, createServer, type Socket } from 'node:net';
import type { TestContext } from 'vitest';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { type SshServerOptions, startSshServer } from '../../../src/cli/demo/ssh-server.ts';

/** Controls which bytes `client` receives from `server`. The client's bytes are always forwarded. */
export type SshFault = (client: Socket, server: Socket) => unknown;

function writePeriodically(socket: Socket, intervalMs: number, write: () => void) {
  const timer = setInterval(write, intervalMs);
  socket.on('close', () => clearInterval(timer));
}

export const forwardByteByByte: SshFault = (client, server) =>
  writePeriodically(client, 50, () => client.write(server.read(1) ?? ''));

export const sendEndlessPreamble: SshFault = (client) =>
  writePeriodically(client, 5, () => client.write('hello\r\n'.repeat(500)));

/**
 * Starts an SSH server behind a proxy that applies `fault`, and returns the proxy's port. Both stop when the test ends.
 */
export async function startFaultySshServer(
  { onTestFinished }: TestContext,
  options: SshServerOptions,
  fault: SshFault,
) {
  const sshServer = await startSshServer(options);
  const proxy = await listenOnLoopback(
    createServer((client) => {
      const server = connect(sshServer.port, LOOPBACK).on('error', () => {});
      client.on('error', () => {}).on('close', () => server.destroy());
      client.pipe(server);
      fault(client, server);
    }),
  );
  for (const { close } of [sshServer, proxy]) onTestFinished(close);
  return proxy.port;
}
