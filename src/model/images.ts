import { createMissingFact, type Fact, getKnownValue, isMissing } from './fact.ts';
import type { Image } from './instance.ts';
import type { PackageManager } from './user-data-commands.ts';

export interface ImageUser {
  family: string;
  user: string;
  /** The default users of other releases of the family. */
  alternativeUsers?: string[];
}

interface ImageFamily extends ImageUser {
  name: RegExp;
  /** The publisher's account IDs; absent where they vary. */
  owners?: string[];
}

/** The owner of every AWS Marketplace AMI, regardless of its publisher. */
const MARKETPLACE_OWNER = '679593333241';
const FEDORA_OWNER = '125523088429';

/** AWS assigns these aliases to itself, verified providers and the Marketplace. Other accounts cannot set them. */
export const OWNER_ALIASES: string[] = ['amazon', 'aws-marketplace'];

// Each list has the commercial, GovCloud and China account IDs. Other regions' accounts are matched by owner alias.
export const AMAZON_LINUX_OWNERS: string[] = ['137112412989', '045324592363', '141808717104'];
export const UBUNTU_OWNERS: string[] = ['099720109477', '513442679011', '837727238323'];
export const RHEL_OWNERS: string[] = ['309956199498', '219670896067', '841258680906'];

const IMAGE_FAMILIES: ImageFamily[] = [
  { family: 'Amazon Linux', name: /^((al2023|amzn2)-ami|al2027)-/, owners: AMAZON_LINUX_OWNERS, user: 'ec2-user' },
  { family: 'Ubuntu', name: /^ubuntu(-[a-z-]+)?\/(k8s_[^/]+\/)?images\//, owners: UBUNTU_OWNERS, user: 'ubuntu' },
  { family: 'Debian', name: /^debian-/, owners: ['136693071363'], user: 'admin' },
  { family: 'RHEL', name: /^RHEL-/, owners: RHEL_OWNERS, user: 'ec2-user', alternativeUsers: ['root'] },
  { family: 'SUSE', name: /^suse-sles-/, owners: ['013907871322'], user: 'ec2-user', alternativeUsers: ['root'] },
  { family: 'Fedora', name: /^Fedora-Cloud-/, owners: [FEDORA_OWNER], user: 'fedora', alternativeUsers: ['ec2-user'] },
  {
    family: 'SLE Micro',
    name: /^suse-sle-micro-/,
    owners: ['013907871322'],
    user: 'ec2-user',
    alternativeUsers: ['suse'],
  },
  { family: 'Fedora CoreOS', name: /^fedora-coreos-/, owners: [FEDORA_OWNER], user: 'core' },
  { family: 'CentOS Stream 8', name: /^CentOS Stream 8\b/, owners: [FEDORA_OWNER], user: 'centos' },
  { family: 'CentOS Stream 9', name: /^CentOS Stream 9\b/, owners: [FEDORA_OWNER], user: 'ec2-user' },
  { family: 'Rocky Linux', name: /^Rocky-/, owners: ['792107900819'], user: 'rocky' },
  { family: 'AlmaLinux', name: /^AlmaLinux OS /, owners: ['764336703387'], user: 'ec2-user' },
  { family: 'Flatcar', name: /^Flatcar-/, owners: ['075585003325'], user: 'core' },
  { family: 'Alpine', name: /^alpine-/, owners: ['538276064493'], user: 'alpine' },
  { family: 'Bitnami', name: /^bitnami-/, user: 'bitnami' },
  { family: 'Oracle Linux', name: /^OL\d+\.\d+-(x86_64|aarch64)-HVM-/, user: 'ec2-user' },
  { family: 'macOS', name: /^amzn-ec2-macos-/, user: 'ec2-user' },
];

/** The default users of all stock AMIs, sorted. */
export function listDefaultUsers(): string[] {
  return [...new Set(IMAGE_FAMILIES.map(({ user }) => user))].sort();
}

/** Returns the default user of a stock AMI. An AMI with a stock name but another owner counts as custom. */
export function findImageUser(image: Fact<Image>): Fact<ImageUser> {
  if (isMissing(image)) return image;
  const isPublishedBy = (owners: string[] | undefined): boolean =>
    owners === undefined ||
    image.ownerId === undefined ||
    OWNER_ALIASES.includes(image.ownerAlias ?? '') ||
    [...owners, MARKETPLACE_OWNER].includes(image.ownerId);
  return (
    IMAGE_FAMILIES.find(({ name, owners }) => name.test(image.name) && isPublishedBy(owners)) ??
    createMissingFact(`AMI "${image.name}" is not a stock AMI with a documented user`)
  );
}

export function isDefaultImageUser(name: string): boolean {
  return IMAGE_FAMILIES.some(({ user }) => user === name);
}

export interface OperatingSystem {
  name: string;
  /** The default package manager comes first. */
  packageManagers: PackageManager[];
}

/** Each pattern is matched against "FAMILY AMI_NAME". The optional third item replaces the family as the name. */
const OPERATING_SYSTEMS: [RegExp, PackageManager[], string?][] = [
  [/^(Ubuntu|Debian) /, ['apt']],
  [/^Amazon Linux al2023-/, ['dnf', 'yum'], 'Amazon Linux 2023'],
  [/^Amazon Linux al2027-/, ['dnf', 'yum'], 'Amazon Linux 2027'],
  [/^Amazon Linux amzn2-/, ['yum', 'amazon-linux-extras'], 'Amazon Linux 2'],
  [/^(RHEL|Fedora(?! CoreOS)|CentOS|Rocky|AlmaLinux|Oracle)/, ['dnf', 'yum']],
  // zypper-aptitude gives SUSE an apt-get.
  [/^SUSE/, ['zypper', 'apt']],
  [/^Alpine/, ['apk']],
];

export function detectOperatingSystem(image: Image | undefined): OperatingSystem | undefined {
  const family = image && getKnownValue(findImageUser(image))?.family;
  const [, packageManagers, name = family] =
    OPERATING_SYSTEMS.find(([pattern]) => pattern.test(`${family} ${image?.name}`)) ?? [];
  return packageManagers && name ? { name, packageManagers } : undefined;
}

/** Checks for Amazon Linux 2, whose patched cloud-init 19.3 runs some user data that other versions reject. */
export function isAmazonLinux2(image: Fact<Image>): boolean {
  return getKnownValue(image)?.name.startsWith('amzn2-') === true;
}

/** Maps short names to an AMI name prefix of that family. */
const SHORT_NAMES: [RegExp, string][] = [
  [/^ubuntu[-\d. ]*$/i, 'ubuntu/images/'],
  [/^debian[\d ]*$/i, 'debian-'],
  [/^(al2|amzn2|amazon[- ]?linux[- ]?2)$/i, 'amzn2-ami-'],
  [/^(al2023|amazon([- ]?linux)?([- ]?2023)?)$/i, 'al2023-ami-'],
  [/^(al|amazon([- ]?linux)?[- ]?)2027$/i, 'al2027-'],
  [/^rhel[-\d. ]*$/i, 'RHEL-'],
  [/^rocky[-\d. ]*$/i, 'Rocky-'],
  [/^alma(linux)?[-\d. ]*$/i, 'AlmaLinux OS '],
  [/^fedora[-\d ]*$/i, 'Fedora-Cloud-'],
  [/^(suse|sles)[-\d ]*$/i, 'suse-sles-'],
  [/^alpine$/i, 'alpine-'],
];

/** Resolves `name`, an AMI name or a short name such as `ubuntu`, to an image. */
export function resolveImageName(name: string): Image {
  return { name: SHORT_NAMES.find(([pattern]) => pattern.test(name.trim()))?.[1] ?? name };
}
