import { connect, createServer, type Socket } from 'node:net';
import ssh2, { type AuthContext, type Connection, type ServerChannel } from 'ssh2';
import { type DemoKey, generateDemoKey } from './keys.ts';
import { LOOPBACK, type LoopbackListener, listenOnLoopback } from './loopback.ts';

import { type ExecResult, interpretCommand, runRemoteShell, type ShellContext } from './remote-shell.ts';

export { type ExecResult, generateDemoKey };

const NOLOGIN_MESSAGE =
  'System is booting up. Unprivileged users are not permitted to log in yet. Please come back later. ' +
  'For technical details, see pam_nologin(8).';

export interface SshServerOptions {
  /** Each user's `authorized_keys` lines. */
  users: Record<string, string[]>;
  /**
   * The number of initial connections that behave as under pam_nologin: show its message, accept the key, then close.
   */
  nologinConnections?: number;
  /** Overrides the client IP address in `SSH_CONNECTION`. */
  reportedClientIp?: string;
  hostname?: string;
  /** Returns the loopback port that stands for a forwarding destination. `undefined` rejects the forwarding. */
  resolveForward?: (host: string, port: number) => number | undefined;
  /** Handles every command instead of the built-in ones, like a forced command. */
  exec?: (command: string, user: string) => ExecResult;
}

export interface SshServer extends LoopbackListener {
  hostKey: DemoKey;
  /** Serves a connection that another listener accepted. */
  handleSocket(socket: Socket): void;
  /** A record of client activity. */
  log: { connections: number; logins: string[]; commands: string[] };
}

/**
 * Simulates the host's side of a Terraform remote-exec, with files that exist only in `files`. Returns false for any
 * other `command`.
 */
function simulateRemoteExec(command: string, channel: ServerChannel, files: Set<string>): boolean {
  const [executable = '', ...words] = command.trim().split(' ');
  const replyOnInputEnd = (buildResult: () => ExecResult): void => {
    channel.on('end', () => sendResult(channel, buildResult())).resume();
  };
  const claimedPath = executable === 'sh' && words[1] === 'claim' && words[2];
  if (claimedPath) {
    files.add(claimedPath);
    channel.write(`sshwhy:claim ${claimedPath}\n`);
    replyOnInputEnd(() => ({ stdout: files.delete(claimedPath) ? 'sshwhy:removed .\n' : '', status: 0 }));
  } else if (executable === 'scp') {
    channel.write('\0');
    replyOnInputEnd(() => ({ stdout: '\0\0', status: 0 }));
  } else if (files.has(executable === 'chmod' ? (words[1] ?? '') : executable)) sendResult(channel, { status: 0 });
  else return false;
  return true;
}

function checkKey(context: AuthContext, users: SshServerOptions['users']): 'refused' | 'acceptable' | 'proved' {
  if (context.method !== 'publickey' || !Object.hasOwn(users, context.username)) return 'refused';
  for (const line of users[context.username] ?? []) {
    const key = ssh2.utils.parseKey(line);
    if (key instanceof Error || !key.getPublicSSH().equals(context.key.data)) continue;
    if (!context.signature || !context.blob) return 'acceptable';
    return key.verify(context.blob, context.signature, context.hashAlgo) === true ? 'proved' : 'refused';
  }
  return 'refused';
}

function sendResult(channel: ServerChannel, { stdout, stderr, status }: ExecResult): void {
  if (stdout) channel.write(stdout);
  if (stderr) channel.stderr.write(stderr);
  channel.exit(status);
  channel.end();
}

function forwardChannel(channel: ServerChannel, port: number): void {
  const socket = connect({ host: LOOPBACK, port, noDelay: true }).on('error', () => channel.close());
  channel
    .on('close', () => socket.destroy())
    .pipe(socket)
    .pipe(channel);
}

/** Starts an SSH server on loopback with a newly generated host key. */
export async function startSshServer(options: SshServerOptions): Promise<SshServer> {
  const hostKey = generateDemoKey();
  const log: SshServer['log'] = { connections: 0, logins: [], commands: [] };

  const handleSocket = (socket: Socket): void => {
    const isBooting = ++log.connections <= (options.nologinConnections ?? 0);
    const sshConnection = `${options.reportedClientIp ?? LOOPBACK} ${socket.remotePort} ${LOOPBACK} ${socket.localPort}`;
    const handleClient = (client: Connection): void => {
      let user = '';
      const files = new Set<string>();
      // A client may disconnect at any point, which is not a server error.
      client.on('error', () => {});
      client.on('authentication', (context) => {
        const result = checkKey(context, options.users);
        user = context.username;
        if (result === 'refused') context.reject(['publickey']);
        else if (result === 'proved' && isBooting) socket.end();
        else context.accept();
      });
      client.on('ready', () => log.logins.push(user));
      const { resolveForward } = options;
      if (resolveForward) {
        client.on('tcpip', (accept, reject, { destIP, destPort }) => {
          const port = resolveForward(destIP, destPort);
          if (port === undefined) reject();
          else forwardChannel(accept(), port);
        });
      }
      client.on('session', (acceptSession) => {
        const context: ShellContext = { user, hostname: options.hostname ?? 'localhost', sshConnection };
        let hasPty = false;
        const session = acceptSession().on('pty', (accept) => {
          hasPty = true;
          accept?.();
        });
        session.on('shell', (accept) => runRemoteShell(accept(), context, hasPty));
        session.on('exec', (accept, _reject, { command }) => {
          log.commands.push(command);
          const channel = accept();
          if (!options.exec && simulateRemoteExec(command, channel, files)) return;
          sendResult(channel.resume(), options.exec?.(command, user) ?? interpretCommand(command, context));
        });
      });
    };
    const banner = isBooting ? NOLOGIN_MESSAGE : undefined;
    new ssh2.Server({ hostKeys: [hostKey.privateKey], banner }, handleClient).injectSocket(socket);
  };

  return { ...(await listenOnLoopback(createServer({ noDelay: true }, handleSocket))), handleSocket, hostKey, log };
}
