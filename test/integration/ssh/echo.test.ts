import { createServer } from 'node:net';
import ssh2, { type AuthContext } from 'ssh2';
import { expect, onTestFinished, test } from 'vitest';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import { LOOPBACK, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { probeHost } from '../../../src/sources/ssh/probe.ts';
import { buildLoopbackSettings, createSshHome, loadTestKeys } from '../../support/ssh-client.ts';

const PASSWORD = 'zq jx';
const hostKey = generateDemoKey();

/** Ways in which a host echoes the client's password. The last one prints it across the output's truncation point. */
const HOSTS: Record<
  string,
  { logIn?: (context: AuthContext, password: string) => void; formatOutput?: (password: string) => string }
> = {
  'in a password change request': {
    logIn: (context, password) =>
      context.method === 'password' && context.requestChange(`${password} is too old`, () => {}),
  },
  "instead of the command's output": { formatOutput: (password) => `you sent ${password}\n` },
  'from a shell profile': { formatOutput: (password) => `${'-'.repeat(1997)}${password}\nsshwhy-ok\n` },
};

test.for(Object.keys(HOSTS).flatMap((hostName) => ['typed', 'given'].map((source) => [source, hostName] as const)))(
  'a short password that was %s is masked when the host echoes it %s',
  async ([source, hostName]) => {
    const { logIn = (context: AuthContext) => context.accept(), formatOutput } = HOSTS[hostName]!;
    const server = new ssh2.Server({ hostKeys: [hostKey.privateKey] }, (client) => {
      let receivedPassword = '';
      client.on('error', () => {});
      client.on('authentication', (context) => {
        if (context.method !== 'password') return context.reject(['password']);
        receivedPassword = context.password;
        logIn(context, receivedPassword);
      });
      client.on('session', (accept) =>
        accept().on('exec', (start) => {
          const channel = start().resume();
          channel.write(formatOutput?.(receivedPassword));
          channel.exit(0);
          channel.end();
        }),
      );
    });
    const { port, close } = await listenOnLoopback(
      createServer({ noDelay: true }, (socket) => server.injectSocket(socket)),
    );
    onTestFinished(close);
    let progressJson = '';
    await probeHost({
      host: LOOPBACK,
      port,
      settings: { ...buildLoopbackSettings(port), name: 'terraform', methods: ['password'] },
      pinnedKey: hostKey.publicKey,
      ...(source === 'typed' ? { ask: async () => PASSWORD } : { password: PASSWORD }),
      login: Promise.resolve({ user: 'dev' }),
      keyRing: loadTestKeys({ env: createSshHome({}).env }),
      deadline: Date.now() + 60_000,
      blocked: new Promise(() => {}),
      onProgress: ({ attempts }) => {
        progressJson += JSON.stringify(attempts.map(({ hostKey: _, ...attempt }) => attempt));
      },
    });
    expect(progressJson).toContain('***');
    expect(progressJson).not.toContain(PASSWORD.slice(0, 3));
  },
);
