import type { Fact, Sourced } from './fact.ts';
import type { SettingOrigin } from './setting-origin.ts';

/** The installed ansible-core. */
export interface AnsibleCore {
  version: string;
  /** Such as `3.9`. Absent before 2.17, which also runs on Python 2.7. */
  minPythonVersion?: string;
  /** The interpreters that discovery tries, in order. */
  interpreters?: string[];
}

/** What Ansible needs on a host after the login. */
export interface AnsibleRequirements {
  /** Absent if no installation was found. */
  core?: AnsibleCore;
  /** The configured interpreter. Absent when Ansible discovers one. */
  interpreter?: Sourced<string>;
  /** Present when privilege escalation is enabled. */
  become?: { origin: SettingOrigin; method: string; user: string; hasPassword: boolean };
  /** `remote_tmp`, unexpanded. */
  temporaryDirectory: Sourced<string>;
  usesPipelining: boolean;
}

/** Checks whether modules run as another user than root, who must then be able to read the uploaded files. */
export function becomesUnprivilegedUser({ become }: AnsibleRequirements, loginUser: string | undefined): boolean {
  return become !== undefined && become.user !== 'root' && become.user !== loginUser;
}

/** Returns the directory that Ansible uploads to. An unprivileged become user cannot read the login user's home. */
export function getTemporaryDirectory(
  requirements: AnsibleRequirements,
  loginUser: string | undefined,
): Sourced<string> {
  const { temporaryDirectory } = requirements;
  return becomesUnprivilegedUser(requirements, loginUser) && !/^\/tmp\/?$/.test(temporaryDirectory.value)
    ? { value: '/var/tmp', origin: { kind: 'client-default', name: 'Ansible' } }
    : temporaryDirectory;
}

export const BECOME_RESULTS = ['allowed', 'missing', 'password', 'tty', 'denied'] as const;
export const TEMPORARY_DIRECTORY_RESULTS = ['writable', 'unwritable', 'full'] as const;

/** The result of checking `AnsibleRequirements` on a host. An absent field could not be determined. */
export interface AnsibleInspection {
  /** `null` if the host has no such interpreter. `version` is absent if it printed none. */
  python?: { path: string; version?: string } | null;
  /** `output` is sudo's message. Untrusted text. */
  become?: { result: (typeof BECOME_RESULTS)[number]; output: string };
  hasSetfacl?: boolean;
  /** `path` is `remote_tmp` or its nearest existing parent. */
  temporaryDirectory?: { result: (typeof TEMPORARY_DIRECTORY_RESULTS)[number]; path: string };
}

/** A host of an Ansible inventory. */
export interface InventoryHost {
  /** The inventory host name. */
  name: string;
  /** The variable that sets the user. `ansible_ssh_user` outranks `ansible_user` at any level. */
  userVariable: string;
  /** Why each variable file that was not read, such as a vault, cannot be read. */
  unreadFiles: string[];
  /** Why no connection is attempted: a connection plugin other than ssh, or a setting that cannot be evaluated. */
  blocker?: { connection: Sourced<string> } | { reason: string };
  keyFile?: Sourced<string> & { isMissing: boolean };
  /** Describes a credential that Ansible has and sshwhy does not read. A denied login then proves nothing. */
  unreadCredential?: string;
  /** Absent with `blocker`. */
  requirements?: Fact<AnsibleRequirements>;
  inspection?: AnsibleInspection;
}
