import { expect, test } from 'vitest';
import { getKnownValue } from '../../../src/model/fact.ts';
import { detectOperatingSystem, findImageUser, resolveImageName } from '../../../src/model/images.ts';

const UBUNTU = 'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261201';
const OTHER_ACCOUNT = '111122223333';

test.each([
  { name: UBUNTU, ownerId: '513442679011', expectedUser: 'ubuntu' },
  { name: UBUNTU, ownerId: '837727238323', expectedUser: 'ubuntu' },
  { name: 'ubuntu-eks/k8s_1.33/images/hvm-ssd-gp3/ubuntu-noble', ownerId: '099720109477', expectedUser: 'ubuntu' },
  { name: 'RHEL-9.6.0_HVM', ownerId: '219670896067', expectedUser: 'ec2-user' },
  { name: 'al2023-ami-2023.9', ownerId: '045324592363', expectedUser: 'ec2-user' },
  { name: 'al2027-preview-ami-2027.0', ownerId: '137112412989', expectedUser: 'ec2-user' },
  { name: 'suse-sle-micro-6-1-byos', ownerId: '013907871322', expectedUser: 'ec2-user' },
  { name: 'fedora-coreos-43.20261201.3.0-x86_64', ownerId: '125523088429', expectedUser: 'core' },
  { name: 'debian-13-amd64', ownerId: OTHER_ACCOUNT, ownerAlias: 'amazon', expectedUser: 'admin' },
  { name: UBUNTU, ownerId: OTHER_ACCOUNT, ownerAlias: 'aws-marketplace', expectedUser: 'ubuntu' },
  { name: UBUNTU, ownerId: OTHER_ACCOUNT, expectedUser: undefined },
  { name: UBUNTU, ownerId: OTHER_ACCOUNT, ownerAlias: 'aws-backup-vault', expectedUser: undefined },
  { name: 'appliance-1.0', ownerId: OTHER_ACCOUNT, ownerAlias: 'amazon', expectedUser: undefined },
])('the user of $name, owned by $ownerId ($ownerAlias), is $expectedUser', ({ expectedUser, ...image }) => {
  expect(getKnownValue(findImageUser(image))?.user).toBe(expectedUser);
});

test('Amazon Linux 2027 uses dnf', () => {
  expect(detectOperatingSystem(resolveImageName('al2027'))).toMatchObject({
    name: 'Amazon Linux 2027',
    packageManagers: ['dnf', 'yum'],
  });
});

test.each(['fedora-coreos-43', 'suse-sle-micro-6-1'])('assumes no package manager on the immutable %s', (name) => {
  expect(detectOperatingSystem({ name })).toBeUndefined();
});
