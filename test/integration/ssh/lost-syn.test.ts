import { connect, createServer, Socket } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { StagedAttempt } from '../../../src/sources/ssh/staged-attempt.ts';
import { createDirectTransport } from '../../../src/sources/ssh/transport/direct.ts';

vi.mock(import('node:net'), async (importOriginal) => {
  const net = await importOriginal();
  return { ...net, connect: vi.fn(net.connect) as typeof net.connect };
});

// The parallel connections of every attempt never start, so only the one for a predicted block can succeed.
vi.mock(import('node:timers/promises'), async (importOriginal) => ({
  ...(await importOriginal()),
  setTimeout: (delayMs = 0) => new Promise<never>((resolve) => delayMs < 500 && setImmediate(resolve as () => void)),
}));

test('connects despite a lost SYN when a block is predicted', async () => {
  const server = await listenOnLoopback(createServer((socket) => socket.on('error', () => {})));
  onTestFinished(() => server.close());
  vi.mocked(connect).mockImplementationOnce(() => new Socket());
  const attempt = new StagedAttempt({ startedAt: 0, deadline: Date.now() + 60_000, onChange: () => {} });
  const stream = await createDirectTransport(LOOPBACK, server.port, {}, Promise.resolve())(attempt);
  expect([(stream as Socket).remotePort, vi.mocked(connect).mock.calls.length]).toEqual([server.port, 2]);
  attempt.end('abandoned');
});
