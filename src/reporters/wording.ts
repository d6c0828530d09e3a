import type { Finding, Fix, TargetReport, Verdict } from '../model/report.ts';

export const VERDICTS_BY_SEVERITY: Verdict[] = ['fail', 'unknown', 'ok'];

export function formatTargetName(target: TargetReport): string {
  // The live check of `log` appends " (now)" or " (while waiting)" to its IDs. Avoid nested parentheses.
  const [, id = target.id, time] = /^(.*) \((now|while waiting)\)$/.exec(target.id) ?? [];
  if (!target.name || target.name === id) return target.id;
  return `${target.name} (${id}${time ? `, ${time}` : ''})`;
}

export function formatSeverity({ severity, undecided, ignored }: Finding): string {
  if (ignored) return `ignored ${ignored.was === 'undecided' ? 'unknown' : ignored.was}`;
  return undecided ? 'unknown' : severity;
}

export function formatFixStatus({ verified }: Fix): string {
  return verified ? 'checked by simulation' : 'not simulated';
}

/**
 * Lists the code snippets of a fix. For a finding in a configuration, Terraform is first: apply would revert a command.
 */
export function listFixSnippets({ fix, location }: Finding): string[] {
  if (!fix) return [];
  const commands = fix.commands.join('\n');
  return [location || !commands ? fix.terraform : undefined, commands].filter((text): text is string => !!text);
}

/** Lists the commands that follow the snippets of `fix`, each with its title. */
export function listFixCommandBlocks(fix: Fix | undefined): { title: string; code: string }[] {
  return [
    { title: 'To undo', code: fix?.undoCommands?.join('\n') ?? '' },
    { title: 'Or let sshwhy apply the fix', code: fix?.applyCommand ?? '' },
  ].filter(({ code }) => code);
}

/** Lists a finding's message, fix summary and impact. Each is one line, and is not yet sanitized for printing. */
export function listFindingSentences({ message, fix }: Finding): string[] {
  if (!fix) return [message];
  return [message, `Fix (${formatFixStatus(fix)}): ${fix.summary}`, ...(fix.impact ? [`Impact: ${fix.impact}`] : [])];
}
