import { join } from 'shlex';
import type { FixProposal } from '../../engine/finding.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { HostInspection, SshdDirective, SshdUnit } from '../../model/host.ts';

export function buildRootCommand(...args: string[]): string {
  return join(['sudo', ...args]);
}

export function createHostFix(action: string, commands: string[]): FixProposal {
  return { summary: `On the host, ${action}.`, commands };
}

export function listDirectives({ directives }: HostInspection, keyword: string): SshdDirective[] {
  return getKnownValue(directives)?.filter((directive) => directive.keyword === keyword) ?? [];
}

export function buildCommentOutCommand({ file, line }: Pick<SshdDirective, 'file' | 'line'>): string {
  return buildRootCommand('sed', '-i', `${line}s/^/# /`, file);
}

/** Finds the unit that opens sshd's port: the socket under socket activation, and otherwise the service. */
export function findListeningUnit(inspection: HostInspection): SshdUnit | undefined {
  const units = getKnownValue(inspection.units) ?? [];
  return (
    units.find(({ name, isActive, isEnabled }) => name.endsWith('.socket') && (isActive || isEnabled)) ??
    units.find(({ name }) => name.endsWith('.service'))
  );
}

/** Builds the command that makes a running sshd read its configuration again. Open sessions continue. */
export function buildReloadCommand({ units }: HostInspection): string {
  const service = getKnownValue(units)?.find(({ name }) => name.endsWith('.service'));
  return service
    ? buildRootCommand('systemctl', 'try-reload-or-restart', service.name)
    : 'sudo kill -HUP "$(cat /run/sshd.pid)"';
}
