import type { Fact } from './fact.ts';
import type { ResourceId, SourceLocation } from './network.ts';
import type { KeySet } from './user-data-logins.ts';

/** An argument of a `connection` block. If it is not set, `location` is that of the block. */
export interface ConnectionArgument {
  name: string;
  location: SourceLocation;
}

/** Why Go's SSH library cannot parse the value of a private key argument. */
export type PrivateKeyIssue =
  | 'path'
  | 'public-key'
  | 'putty'
  | 'indented'
  | 'one-line'
  | 'byte-order-mark'
  | 'encrypted'
  | 'hardware'
  | 'other-block'
  | 'damaged'
  | 'not-a-key';

export interface KeyArgument extends ConnectionArgument {
  issue?: PrivateKeyIssue;
  /** An expression that evaluates to the key's contents. */
  correction?: string;
  /** The key may come from a file that the apply overwrites before the provisioner reads it. */
  mayBeOverwritten?: true;
}

/** An argument whose value is the text of `expression`, because it is written inside quotes. */
export interface QuotedReference extends ConnectionArgument {
  setting: 'host' | 'user' | 'private_key';
  expression: string;
}

/** Everything that receives a key that the next apply generates. */
export interface NewKeyRecipients {
  /** The instances whose arguments, other than `key_name`, contain the key. The addresses have no instance keys. */
  instances: ResourceId[];
  hasKeyPair: boolean;
}

/** A provisioner that runs before a connection. The flags are set if any such provisioner has the matching command. */
export interface EarlierProvisioner extends SourceLocation {
  createsUser?: boolean;
  installsKey?: boolean;
}

/** The login settings of one hop of a provisioner's connection. Never contains a key or a password. */
export interface ConfiguredLogin {
  hop: 'host' | 'bastion';
  /** The address of the module instance that contains the connection; empty for the root module. */
  module: string;
  /** `null` when it is not set, which means root. */
  user: ConnectionArgument & { value: Fact<string | null> };
  privateKey: KeyArgument | null;
  password: ConnectionArgument | null;
  hasCertificate: boolean;
  /** `absent`: the agent is enabled, but `SSH_AUTH_SOCK` is empty on this machine. */
  agent: 'present' | 'absent' | 'off';
  /** `type` is a key type such as `ssh-ed25519`, or a missing fact if the key is known only after apply. */
  hostKey: (ConnectionArgument & { type: Fact<string> }) | null;
  /** The key pair of this configuration that the private key belongs to. */
  matchingKeyPair?: ResourceId;
  /** A provisioner that runs first, and may set up users or keys. */
  earlierProvisioner?: EarlierProvisioner;
  /** Present if the next apply generates the private key, and stores it nowhere that a host can read. */
  newKeyRecipients?: NewKeyRecipients;
  quotedReferences?: QuotedReference[];
}

/** The logins that an Ignition config sets up. */
export interface IgnitionLogins {
  /** Every `name` in the config, which includes those of its users. */
  names: string[];
  keys: KeySet;
}

/** A `local_file` that writes a private key with a `mode` that OpenSSH rejects. */
export interface ReadableKeyFile {
  address: ResourceId;
  location: SourceLocation;
  mode: string;
  /** A `local-exec` command or an output passes the file to an OpenSSH client. */
  isUsedByOpenSsh: boolean;
}

/** The launch settings that affect an instance's users and keys. */
export interface InstanceLaunch {
  /** The next apply launches the instance, so it has no manual changes. */
  isNew: boolean;
  /** The address of the containing module instance; empty for the root module. */
  module: string;
  /** Where `http_endpoint` is set. */
  metadataLocation?: SourceLocation;
  ignition?: IgnitionLogins;
}

/** A key that a `tls_private_key` will generate. It has no fingerprint yet, so its resource address identifies it. */
export interface GeneratedKey {
  address: ResourceId;
  /** The configuration exports the private key, so a local file may contain it. */
  isExported: boolean;
  /** Set only on the key of a key pair. */
  readableFiles?: ReadableKeyFile[];
}
