import { collectLogEvidence, type EarlyNotice, explainLog } from '../../actions/log/index.ts';
import { listFindingSentences } from '../../reporters/wording.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable } from '../../util/text.ts';
import type { LiveFlags, OutputFlags } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { printReport } from '../output.ts';
import { printErrorLine } from '../streams.ts';
import { buildLiveRequest } from './request.ts';

interface Flags extends OutputFlags, LiveFlags {
  offline?: true;
  tee?: true;
  allowHost?: string[];
}

/**
 * Yields `chunks`, and ignores the first Ctrl-C after input starts. Ctrl-C reaches the whole pipeline, and exiting
 * would break Terraform's pipe while it saves its state.
 */
async function* ignoreFirstInterrupt(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const printInterruptNotice = (): void =>
    void process.stderr.write('sshwhy: Reading until the run ends; Ctrl-C again quits.\n');
  let hasStarted = false;
  try {
    for await (const chunk of chunks) {
      if (!hasStarted) process.once('SIGINT', printInterruptNotice);
      hasStarted = true;
      yield chunk;
    }
  } finally {
    process.off('SIGINT', printInterruptNotice);
  }
}

function printEarlyNotice({ connection: { resource, host }, causes, caveat }: EarlyNotice): void {
  printErrorLine(`${resource} is waiting for SSH on ${host}, but cannot connect${caveat ? `, ${caveat}` : ''}:`);
  for (const cause of causes)
    for (const line of [...listFindingSentences(cause), ...(cause.fix?.commands ?? [])]) printErrorLine(`  ${line}`);
}

export async function run(file: string | undefined, flags: Flags): Promise<number> {
  if (file === undefined && process.stdin.isTTY) {
    throw new InputError('no-log', 'Pass a log file or pipe one to stdin, as in `terraform apply 2>&1 | sshwhy log`.');
  }
  const liveOptions = { ...buildLiveRequest(flags), allowedHosts: flags.allowHost };
  const path = file === '-' ? undefined : file;
  const tee = (flags.format ?? 'text') === 'text' ? process.stdout : process.stderr;
  const { offline = false, ignore } = flags;
  const { evidence, earlyChecks } = await collectLogEvidence({
    path,
    tee: flags.tee && tee,
    wrapStdin: ignoreFirstInterrupt,
    watch: flags.tee && !offline ? { liveOptions: { ...liveOptions, ignore }, onNotice: printEarlyNotice } : undefined,
  });
  const onLiveCheck = (host: string): void => {
    if (process.stderr.isTTY) process.stderr.write(`Diagnosing ${escapeUnprintable(host)} live…\n`);
  };
  return runInterruptible(async (signal) => {
    return printReport(
      await explainLog(evidence, { offline, ignore, liveOptions, earlyChecks, signal, onLiveCheck }),
      flags,
    );
  });
}
