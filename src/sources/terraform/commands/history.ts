import { UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import type { ResourceId } from '../../../model/network.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import type { AwsModel } from '../aws/model.ts';
import { listSshConnections } from '../connection-settings.ts';
import { type ApplyPosition, getStartPosition, type StepProcess, type Workspace } from './workspace.ts';

/** What an earlier step may have done for a later connection. */
export type Preparation = 'wait' | 'host-key' | 'agent-key' | 'installed-key' | 'key-mode';

const ANY_INSTANCE = '';
/** These waiters return before the instance has booted. */
const EARLY_AWS_WAITER = /\bwait instance-(running|exists)\b/;

function mayWait({ name, args, isRetried }: StepProcess): boolean {
  const line = `${name} ${args.join(' ')}`;
  // local-ssh-sleep reports a fixed sleep, and a shorter one is not a wait for boot.
  if (name === 'sleep') return isRetried || !/^[0-4](\.\d+)?s?$/.test(args[0] ?? '');
  if (/^(echo|printf|ssh|scp|sftp|rsync|ansible.*)$/.test(name) || EARLY_AWS_WAITER.test(line)) return false;
  return /wait|sleep|^sshwhy /i.test(line) || name.includes(UNKNOWN_PLACEHOLDER);
}

const PREPARATION_TESTS: Record<Preparation, (process: StepProcess) => boolean> = {
  wait: (process) => mayWait(process) || (process.isRetried && /^(nc|ncat|nmap|curl|ssh-keyscan)$/.test(process.name)),
  'host-key': ({ name, output }) => name === 'ssh-keyscan' || /known_hosts/.test(output?.path ?? ''),
  'agent-key': ({ name, output }) => name === 'ssh-add' || /\.ssh\/id_/.test(output?.path ?? ''),
  'installed-key': ({ name, args }) => name === 'ssh-copy-id' || args.includes('send-ssh-public-key'),
  'key-mode': ({ name, args }) => /^(chmod|umask|install|icacls)$/.test(name) && !/\+x$|^0?755$/.test(args[0] ?? ''),
};

/** Records what the apply does before each command. */
export class ApplyHistory {
  private readonly workspace: Workspace;
  /** Keyed by the preparation and the instance that it applies to. */
  private readonly positions = new Map<string, ApplyPosition[]>();

  constructor(workspace: Workspace, model: AwsModel) {
    this.workspace = workspace;
    const { configuration, processes } = workspace;
    for (const [preparation, test] of Object.entries(PREPARATION_TESTS)) {
      for (const process of deduplicateBy(
        processes.filter(test),
        ({ resource, when }) => `${when} ${resource.address}`,
      ))
        this.record(preparation as Preparation, process);
    }
    for (const resource of configuration.listResources('time_sleep'))
      this.record('wait', { resource, when: 'create', order: 0 });
    for (const settings of listSshConnections(configuration)) {
      for (const value of [settings.get('host'), settings.get('bastion_host')].filter((value) => value !== null)) {
        const host = model.resolveHost(value);
        this.record('wait', getStartPosition(settings), host.kind === 'instance' ? host.instanceId : ANY_INSTANCE);
      }
    }
  }

  record(preparation: Preparation, position: ApplyPosition, instanceId: ResourceId = ANY_INSTANCE): void {
    this.positions.getOrInsert(`${preparation} ${instanceId}`, []).push(position);
  }

  hasOccurred(preparation: Preparation, position: ApplyPosition, instanceId: ResourceId = ANY_INSTANCE): boolean {
    return [instanceId, ANY_INSTANCE].some((id) =>
      this.positions.get(`${preparation} ${id}`)?.some((earlier) => this.workspace.precedes(earlier, position)),
    );
  }
}
