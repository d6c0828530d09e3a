import type { SourceLocation } from './network.ts';

export type PublicKeyIssue =
  'wrapped' | 'truncated' | 'private-key' | 'path' | 'no-type' | 'other-format' | 'not-a-key' | 'not-a-list-of-text';

/** An entry of `ssh_authorized_keys` that sshd will not read as a key. */
export interface InvalidKey {
  issue: PublicKeyIssue;
  location: SourceLocation;
  /** The fingerprint of the intended key, if it can be reconstructed. */
  intendedFingerprint?: string;
}

export interface KeySet {
  fingerprints: string[];
  /** There are more keys, which are known only at apply or at boot. */
  isPartial: boolean;
  invalidKeys: InvalidKey[];
  location?: SourceLocation;
}

/** An entry of `users`, or what the user data changes about the default user. */
export interface UserEntry {
  /** `null` for the AMI's default user. */
  name: string | null;
  location?: SourceLocation;
  keys: KeySet;
  groups: string[];
  primaryGroup?: string;
  createsGroups: boolean;
  /** `useradd` creates a group with the user's name. */
  hasUserGroup: boolean;
  hasPassword: boolean;
  /** Where a shell that refuses logins is set. */
  nologinLocation?: SourceLocation;
  /** The entry has no rule for passwordless sudo. */
  isSudoMissing?: true;
  /** Where `ssh_redirect_user` is set. */
  redirectLocation?: SourceLocation;
  /** Why cloud-init raises an error at this entry; completes "because …". */
  rejectionReason?: string;
}

/** A step that may set up users or keys, but cannot be fully analyzed. */
export interface LoginChange {
  /** `server`: sshd's settings or host keys. `anything`: code or values that are unavailable. */
  kind: 'user' | 'keys' | 'password' | 'server' | 'anything';
  /** Absent when it may be any user. */
  user?: string;
  /** For `keys`: every key that the step installs. Absent when it may install any key. */
  fingerprints?: string[];
  location?: SourceLocation;
}

/** The users and keys that a part would have set up if cloud-init did not discard it, as far as they are known. */
export interface DiscardedLogins {
  /** Completes "because …". */
  reason: string;
  location: SourceLocation;
  users: string[];
  keys: KeySet;
  allowsPasswordLogin: boolean;
  /** Amazon Linux 2 may accept the part; see `UserDataFormatIssue`. */
  isToleratedByAmazonLinux2?: true;
}

/** The logins that user data configures. The name of the AMI's default user is not resolved here. */
export interface UserDataLogins {
  /** In the order of their creation, without the default user. */
  users: UserEntry[];
  /** The default user, which is created last; `null` when `users` omits it. */
  defaultUser: UserEntry | null;
  usersLocation?: SourceLocation;
  /** `users` or `groups` is malformed in a way that makes cloud-init skip all users and keys. */
  parseError?: { reason: string; location: SourceLocation };
  /** Created before any user. */
  groups: { name: string; location: SourceLocation }[];
  /** The top-level `ssh_authorized_keys`, which are installed for the same user as the key pair. */
  sharedKeys: KeySet;
  /** Where `allow_public_ssh_keys` disables the key pair. */
  keyPairDisabledLocation?: SourceLocation;
  isRootEnabled: boolean;
  /** Set by `ssh_pwauth`. */
  allowsPasswordLogin: boolean;
  /**
   * Set by `password` and `chpasswd`. A `null` user is the default user. Only some releases expire hashed passwords.
   */
  passwords: { user: string | null; isExpired: boolean; mayExpire?: true; location: SourceLocation }[];
  changes: LoginChange[];
  discardedLogins: DiscardedLogins[];
  /** Part of the user data, or a name in it, is unknown, so there may be other users. */
  isPartial?: true;
}
