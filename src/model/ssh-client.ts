import type { ClientName } from './probe.ts';

/** How an SSH client behaves, wherever clients differ. Rules read these fields and never compare client names. */
export interface SshClient {
  /** The name to use in messages. */
  displayName: string;
  /** Where login settings are written, which decides the form of a fix. */
  configuredBy: 'command-line' | 'connection-block' | 'inventory';
  /** The user when none is configured. Absent when that is the local user. */
  defaultUser?: string;
  /** It can ask for a passphrase or a second factor. Otherwise it answers every prompt with the configured password. */
  isInteractive: boolean;
  /** An unusable key file aborts the connection. Otherwise the client continues with its other keys. */
  failsOnUnusableKey: boolean;
  /** Its algorithm lists can be changed by the user. */
  hasConfigurableAlgorithms: boolean;
  /** It requests the host key type that is pinned, when the server has several. */
  prefersPinnedHostKeyType: boolean;
  /** It disconnects when the server sends too much text before its version line. */
  limitsPreBannerText: boolean;
}

export const SSH_CLIENTS: Record<ClientName, SshClient> = {
  openssh: {
    displayName: 'ssh',
    configuredBy: 'command-line',
    isInteractive: true,
    failsOnUnusableKey: false,
    hasConfigurableAlgorithms: true,
    prefersPinnedHostKeyType: true,
    limitsPreBannerText: false,
  },
  terraform: {
    displayName: 'Terraform',
    configuredBy: 'connection-block',
    defaultUser: 'root',
    isInteractive: false,
    failsOnUnusableKey: true,
    hasConfigurableAlgorithms: false,
    prefersPinnedHostKeyType: false,
    limitsPreBannerText: true,
  },
};

/** Ansible runs OpenSSH without a terminal. */
const ANSIBLE_CLIENT: SshClient = {
  ...SSH_CLIENTS.openssh,
  displayName: 'Ansible',
  configuredBy: 'inventory',
  isInteractive: false,
};

export function usesInventory(target: { runBy?: 'ansible' }): boolean {
  return getSshClient(target).configuredBy === 'inventory';
}

/** Returns the behavior of `target.client`, which defaults to OpenSSH. */
export function getSshClient(target: { client?: ClientName; runBy?: 'ansible' }): SshClient {
  return target.runBy ? ANSIBLE_CLIENT : SSH_CLIENTS[target.client ?? 'openssh'];
}

export function usesConnectionBlock(target: { client?: ClientName }): boolean {
  return getSshClient(target).configuredBy === 'connection-block';
}

/** The flags of `ssh` that take a value in any OpenSSH version. -P does since 9.4. */
export const SSH_VALUE_FLAGS = 'bceilmopwBDEFIJLOPQRSW';

/** Matches the host names that ssh treats as the local machine. */
export const LOOPBACK_HOST = /^(localhost|127\.[\d.]+|::1)$/;
