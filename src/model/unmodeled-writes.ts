import { UNKNOWN_PLACEHOLDER } from './located-text.ts';
import type { PortSet } from './ports.ts';

/** The value of `$USER`. It contains the placeholder, because a script does not show who runs it. */
export const CURRENT_USER: string = `${UNKNOWN_PLACEHOLDER}_USER`;

/** The connections that a write can affect. An absent field excludes none. */
export interface UnmodeledScope {
  /** Patterns, as in sshd's `Match User`. */
  users?: string[];
  groups?: string[];
  exemptUser?: string;
  /** `session` is any connection that runs a command, which one to a jump host does not. */
  connectionKind?: 'key' | 'password' | 'jump' | 'session';
  ports?: PortSet;
  /** The ports that the same rule set explicitly accepts. */
  acceptedPorts?: PortSet;
  sourceCidr?: string;
  /** The sshd of Debian and Ubuntu accepts the change. */
  isToleratedByDebian?: true;
}

/** A write to something that SSH access depends on, whose effect is not modeled. */
export interface UnmodeledWrite extends UnmodeledScope {
  area: 'sshd' | 'pam' | 'account' | 'keys' | 'firewall';
  /** Completes "The user data …". Never contains script text. */
  description: string;
}
