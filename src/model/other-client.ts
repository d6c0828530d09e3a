import type { KeyProblem } from './probe.ts';

/** How the same connection would differ with the other SSH client (OpenSSH or Terraform). */
export interface OtherClient {
  /** The settings that only ssh_config supplies. */
  fromSshConfig: { user?: string; port?: number; hostName?: string; proxy?: string; keys: string[] };
  /** Why Terraform would not use ssh's agent: it has a private key, or `SSH_AUTH_SOCK` is unset or different. */
  agentMismatch?: 'key-given' | 'other-socket';
  /** The key files that the other client cannot use, by path. */
  keyProblems: { key: string; problem: KeyProblem }[];
}
