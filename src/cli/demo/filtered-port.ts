import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { startBlackHole } from './black-hole.ts';
import { LOOPBACK, type LoopbackListener } from './loopback.ts';

export interface FilteredPort extends LoopbackListener {
  /** Resolves once new connections are accepted, or time out. Established connections are not affected. */
  setBlocked(isBlocked: boolean): Promise<void>;
}

/** Listens on a free loopback port, and passes each connection to `handleSocket` unless the port is blocked. */
export async function startFilteredPort(handleSocket: (socket: Socket) => void): Promise<FilteredPort> {
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    handleSocket(socket);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const { port } = server.address() as AddressInfo;
  let blackHole: LoopbackListener | undefined;
  let lastUpdate = Promise.resolve();

  async function replaceListener(isBlocked: boolean): Promise<void> {
    if (isBlocked && !blackHole) {
      server.close();
      blackHole = await startBlackHole(port);
    } else if (!isBlocked && blackHole) {
      await blackHole.close();
      blackHole = undefined;
      await once(server.listen(port, LOOPBACK), 'listening');
    }
  }

  return {
    port,
    setBlocked(isBlocked): Promise<void> {
      const update = lastUpdate.then(() => replaceListener(isBlocked));
      lastUpdate = update.catch(() => undefined);
      return update;
    },
    async close(): Promise<void> {
      await lastUpdate;
      server.close();
      for (const socket of sockets) socket.destroy();
      await blackHole?.close();
    },
  };
}
