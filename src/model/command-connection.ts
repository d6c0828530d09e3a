import type { ResourceId } from './network.ts';

/** A misconfiguration that is specific to a connection that a local command opens. */
export type CommandIssue =
  | { code: 'local-ssh-no-wait' }
  | { code: 'local-ssh-host-key-prompt'; isProxyJump: boolean }
  | {
      code: 'local-ssh-key-not-offered';
      key: ResourceId;
      isProxyJump: boolean;
      /** The key file that the command names does not exist. Both paths are relative to its working directory. */
      paths?: { given: string; written: string };
    }
  | { code: 'local-ssh-key-permissions'; file?: ResourceId }
  | { code: 'local-ssh-user-unset'; defaultUser: string }
  | { code: 'ansible-inventory-comma-missing' };

/** The local command that opens a connection, in place of a `connection` block. */
export interface ConnectionCommand {
  /** For example, `scp` or `ansible-playbook`. */
  program: string;
  /** The line of its provisioner, which orders it among those of its resource. */
  line: number;
  /** The script discards the exit status of `program`, as with `|| true`. */
  isFailureIgnored?: boolean;
  /** The `local_file` that writes its private key. */
  keyFile?: ResourceId;
  issues: CommandIssue[];
}
