import type { SystemsManagerAgent } from './alternative-paths.ts';
import type { ConsoleFacts } from './console.ts';
import type { Fact } from './fact.ts';
import type { GeneratedKey, InstanceLaunch } from './login.ts';
import type { Resource, ResourceId, SourceLocation } from './network.ts';
import type { UserData } from './user-data.ts';

/** An EC2 instance. Times are milliseconds since the epoch. */
export interface Instance extends Resource {
  /** Its Name tag, if the user selected it by that name. `createRuleContext` sets it; it is never saved. */
  displayName?: string;
  /** The name of its Auto Scaling group. */
  autoScalingGroup?: string;
  /** The EC2 state name: `pending`, `running`, `stopped` and so on. */
  state: Fact<string>;
  stateReason?: { code: string; message: string };
  /** The latest start. */
  startedAt?: number;
  /** The first start, when the key pair was installed. */
  firstLaunchedAt?: number;
  isWindows?: boolean;
  metadataEndpoint: Fact<'enabled' | 'disabled'>;
  /** The metadata service rejects IMDSv1 requests. Absent when it accepts them, or that is not known. */
  requiresMetadataToken?: true;
  /** Absent when the instance type has no instance store volume, or is not known. */
  hasInstanceStore?: true;
  /** The configuration specifies no security group, so AWS attaches the default one of the VPC. */
  hasImplicitSecurityGroup?: true;
  /** In device order. */
  interfaceIds: ResourceId[];
  status: Fact<StatusChecks | null>;
  image: Fact<Image>;
  keyName: Fact<string | null>;
  /** `null` when the instance has no key name, or the key pair was deleted. */
  keyPair: Fact<KeyPair | null>;
  /** Absent when it was not read; `null` when the instance has printed nothing yet. */
  console?: Fact<ConsoleFacts | null>;
  /** Absent when it was not read; `null` when the instance is not registered with Systems Manager. */
  systemsManager?: Fact<SystemsManagerAgent | null>;
  /** Whether it has an IAM instance profile; absent when that is not known. */
  hasInstanceProfile?: boolean;
  /** Present when a Terraform configuration launches it. */
  launch?: InstanceLaunch;
  /** Absent when it was not read; `null` when the instance has none. */
  userData?: Fact<UserData | null>;
}

/** Each is `ok`, `impaired`, `initializing`, `insufficient-data` or `not-applicable`. */
export interface StatusChecks {
  system: string;
  instance: string;
  storage?: string;
}

export interface Image {
  id?: ResourceId;
  name: string;
  ownerId?: string;
  /** `ImageOwnerAlias`, such as `amazon`. */
  ownerAlias?: string;
}

export interface KeyPair {
  name: string;
  /** `SHA256:…` of the public key, as `ssh-keygen -l` prints it. */
  fingerprint: Fact<string>;
  /** AWS's `KeyFingerprint`, used when the public key is unavailable. */
  awsFingerprint?: string;
  createdAt?: number;
  /** The Terraform resource that creates the key pair. */
  address?: ResourceId;
  generatedKey?: GeneratedKey;
  /** The type (such as `ssh-ed25519`) and source location of the key that the resource imports. */
  importedKey?: { type: string; location: SourceLocation };
}

export function isTerminated({ state }: Instance): boolean {
  return state === 'terminated' || state === 'shutting-down';
}

/** Returns how messages refer to `instance`: by name if the user selected it by name, and otherwise by ID. */
export function getInstanceLabel({ displayName, id }: Instance): string {
  return displayName ?? id;
}
