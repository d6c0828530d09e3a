import type { LiveRequest } from '../../actions/diagnose/request.ts';
import { type WaitOptions, waitForHost } from '../../actions/wait/index.ts';
import { openTimeline } from '../../reporters/timeline.ts';
import type { Prompter } from '../../util/prompt.ts';
import { EXIT_CODE } from '../exit-code.ts';
import type { LiveFlags, OutputFlags } from '../flags.ts';
import { runInterruptible } from '../interrupt.ts';
import { printReport } from '../output.ts';
import { canUseForegroundTui, createTerminalPrompt } from '../terminal.ts';
import { buildLiveRequest, validateRemoteCommand } from './request.ts';

interface Flags extends OutputFlags, LiveFlags {
  until: 'ssh' | 'cloud-init';
  command?: string;
  grace: number;
}

async function waitWithTimeline(request: LiveRequest, options: WaitOptions, flags: Flags): Promise<number> {
  const timeline = openTimeline(process.stderr, process.env);
  const prompt = createTerminalPrompt();
  const ask: Prompter | undefined =
    prompt &&
    ((question) => {
      timeline.pause();
      return prompt(question);
    });
  const { report } = await waitForHost(request, { ...options, ask, onStatus: timeline.showStatus }).finally(
    timeline.close,
  );
  return printReport(report, flags);
}

export async function run(target: string, flags: Flags): Promise<number> {
  const request = {
    ...buildLiveRequest(flags),
    target,
    allowGroup: true,
    ignore: flags.ignore,
    startedAt: performance.timeOrigin,
  };
  const options: WaitOptions = {
    cloudInit: flags.until === 'cloud-init',
    command: flags.command === undefined ? undefined : validateRemoteCommand(flags.command),
    graceMs: flags.grace,
  };
  if (!canUseForegroundTui(flags))
    return runInterruptible((signal) => waitWithTimeline(request, { ...options, signal }, flags));
  const report = await (await import('../../tui/wait/index.tsx')).runWaitTui(request, options);
  return report ? printReport(report, flags) : EXIT_CODE.interrupted;
}
