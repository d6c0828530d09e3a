// Runs in the hosts namespace. It listens on behalf of every instance, and opens connections on request.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Resolves to true if the greeting from `listener` arrives within `timeoutMs`, which tests both directions. */
function testConnection({ from, fromPort, to, port, listener }, timeoutMs) {
  return new Promise((resolve, reject) => {
    const socket = connect({ host: to, port, localAddress: from, localPort: fromPort });
    const timer = setTimeout(() => closeSocket(false), timeoutMs);
    function closeSocket(isConnected) {
      clearTimeout(timer);
      // A reset leaves no TIME_WAIT behind, so the port can be used again at once.
      if (socket.connecting) socket.destroy();
      else socket.resetAndDestroy();
      socket.once('close', () => resolve(isConnected));
    }
    socket.once('data', (greeting) => closeSocket(greeting.toString() === listener));
    // The fabric drops packets silently, so a socket error means that the lab itself is broken.
    socket.on('error', reject);
  });
}

for (const port of process.argv.slice(2)) {
  const server = createServer((socket) =>
    socket.on('error', () => {}).write(socket.localAddress.replace('::ffff:', '')),
  );
  await once(server.listen(Number(port)), 'listening');
}
process.on('message', async ({ requests, connectTimeoutMs }) => {
  process.send(await Promise.all(requests.map((request) => testConnection(request, connectTimeoutMs))));
});
process.on('disconnect', () => process.exit());
process.send('ready');
