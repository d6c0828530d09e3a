import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { LOOPBACK, type LoopbackListener } from './loopback.ts';

// A loopback handshake takes microseconds, so one that is still pending after this time was dropped.
const DROPPED_AFTER_MS = 100;
// Kernels queue one or two connections for a backlog of 1. A kernel that queues this many ignores the backlog.
const MAX_QUEUED = 256;

// The thread blocks as soon as it listens, so it never accepts.
const LISTENER_SCRIPT = `
  const { parentPort, workerData } = process.getBuiltinModule('node:worker_threads');
  const server = process.getBuiltinModule('node:net').createServer();
  server.listen({ ...workerData, backlog: 1 }, () => {
    parentPort.postMessage(server.address().port);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });`;

async function isDropped(socket: Socket): Promise<boolean> {
  await Promise.race([once(socket, 'connect'), setTimeout(DROPPED_AFTER_MS)]);
  // On a busy machine the timer can fire before a finished handshake is noticed.
  await setImmediate();
  return socket.connecting;
}

/**
 * Opens a loopback port on which connections time out, as behind a packet filter. It needs no root: Linux and macOS
 * drop the SYNs for a listener whose accept queue is full.
 */
export async function startBlackHole(requestedPort = 0): Promise<LoopbackListener> {
  const worker = new Worker(LISTENER_SCRIPT, {
    eval: true,
    workerData: { host: LOOPBACK, port: requestedPort },
    execArgv: [],
  });
  const [port] = (await once(worker, 'message')) as [number];
  const queuedSockets: Socket[] = [];
  const close = async (): Promise<void> => {
    for (const socket of queuedSockets) socket.destroy();
    await worker.terminate();
  };

  while (queuedSockets.length < MAX_QUEUED) {
    const socket = connect(port, LOOPBACK).on('error', () => {});
    queuedSockets.push(socket);
    // Windows refuses the connection instead of dropping it. In both cases the queue is full.
    if (await isDropped(socket).catch(() => true)) return { port, close };
  }
  await close();
  throw new Error('This system does not limit the accept queue, so the demo cannot drop packets.');
}
