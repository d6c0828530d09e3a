// Loaded before anything writes to process.stdout or process.stderr.
import { fstatSync, writeFileSync } from 'node:fs';
import { escapeWorkflowCommands } from '../reporters/workflow-commands.ts';
import { escapeUnprintable } from '../util/text.ts';
import { EXIT_CODE } from './exit-code.ts';

export function printErrorLine(message: string): void {
  process.stderr.write(`sshwhy: ${escapeWorkflowCommands(escapeUnprintable(message))}\n`);
}

/**
 * Exits once the output is flushed, because a hanging DNS lookup cannot be canceled and would keep the process alive.
 */
export function exitWhenFlushed(): void {
  // A write that failed is reported a tick after its callback.
  process.stdout.write('', () => process.stderr.write('', () => setImmediate(() => process.exit())));
}

let isOutputErrorFatal = true;

/** Keeps a failed write to stdout from exiting, for a command that must clean up first. It sets the exit code. */
export function deferOutputErrorExit(): void {
  isOutputErrorFatal = false;
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // The reader closed the pipe, as `head` does, which is not an error.
  if (error.code === 'EPIPE') return;
  process.stderr.write(`sshwhy: The output could not be written: ${error.message}\n`);
  if (isOutputErrorFatal) process.exit(EXIT_CODE.unusable);
});

// A failure to write progress output must not stop the run.
process.stderr.on('error', () => undefined);

// Node's file stream treats a partial write, as on a full disk, as a complete one.
if (fstatSync(process.stdout.fd).isFile()) {
  process.stdout._write = (chunk: Buffer, _encoding, done): void => {
    try {
      writeFileSync(process.stdout.fd, chunk);
    } catch (error) {
      done(error as Error);
      return;
    }
    done();
  };
}
