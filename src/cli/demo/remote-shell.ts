import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { split } from 'shlex';
import type { ServerChannel } from 'ssh2';

const COMMAND_NOT_FOUND = 127;
const SYNTAX_ERROR = 2;
const GREETING = 'This host is simulated. Its commands are echo, hostname, pwd, whoami, true, false and exit.\n';

export interface ExecResult {
  stdout?: string;
  stderr?: string;
  status: number;
}

export interface ShellContext {
  user: string;
  hostname: string;
  sshConnection: string;
}

function splitWords(statement: string): string[] | undefined {
  try {
    return split(statement);
  } catch {
    return undefined;
  }
}

/** Interprets `command` without starting a process. It stops at `exit` and at the first statement that fails. */
export function interpretCommand(command: string, context: ShellContext): ExecResult & { hasExited?: boolean } {
  const { user, hostname, sshConnection } = context;
  let stdout = '';
  for (const statement of command.split(/;|&&|\n/)) {
    const words = splitWords(statement.replace(/\$\{?SSH_CONNECTION\}?/g, sshConnection));
    if (!words) return { stdout, stderr: 'syntax error\n', status: SYNTAX_ERROR };
    const [executable = 'true', ...args] = words;
    const outputs: Record<string, string> = { echo: args.join(' '), hostname, pwd: `/home/${user}`, whoami: user };
    if (Object.hasOwn(outputs, executable)) stdout += `${outputs[executable]}\n`;
    else if (executable === 'exit')
      return { stdout, status: Number.parseInt(args[0] ?? '', 10) & 255, hasExited: true };
    else if (executable === 'false') return { stdout, status: 1 };
    else if (executable !== 'true')
      return { stdout, stderr: `${executable}: command not found\n`, status: COMMAND_NOT_FOUND };
  }
  return { stdout, status: 0 };
}

/** Runs a simulated login shell on `channel`. With `hasPty`, it has a prompt and line editing. */
export function runRemoteShell(channel: ServerChannel, context: ShellContext, hasPty: boolean): void {
  const output = new Writable({
    write(chunk, _encoding, callback): void {
      if (channel.writable) channel.write(hasPty ? String(chunk).replace(/\r?\n/g, '\r\n') : chunk);
      callback();
    },
  });
  const prompt = hasPty ? `${context.user}@${context.hostname}:~$ ` : '';
  const lines = createInterface({ input: channel, output, terminal: hasPty, prompt });
  let exitStatus = 0;
  let isClosed = false;
  lines.on('line', (line) => {
    if (isClosed) return;
    const { stdout = '', stderr = '', status, hasExited } = interpretCommand(line, context);
    exitStatus = status;
    output.write(stdout + stderr);
    if (hasExited) lines.close();
    else lines.prompt();
  });
  // Ctrl-C discards the line. Without a listener, readline would close.
  lines.on('SIGINT', () => lines.write('', { ctrl: true, name: 'u' }));
  lines.on('close', () => {
    isClosed = true;
    channel.exit(exitStatus);
    channel.resume().end();
  });
  if (hasPty) output.write(GREETING);
  lines.prompt();
}
