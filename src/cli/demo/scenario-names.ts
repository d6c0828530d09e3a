/** Separate from the scenario definitions, so that help and argument validation load neither the AWS SDK nor ssh2. */
export const SCENARIO_DESCRIPTIONS = {
  group: 'The security group allows other IP addresses, but not yours',
  acl: 'The network ACL blocks return traffic',
  route: 'The subnet has no route to the internet',
  'public-access': 'VPC Block Public Access stops inbound connections',
  private: 'The instance has no public IP, but an Instance Connect Endpoint reaches it',
  bastion: 'The instance has no public IP, but a bastion reaches it',
  peering: 'Return traffic to an instance in a peered VPC has no route',
  stopped: 'The instance is stopped',
  'emergency-mode': 'A missing volume in /etc/fstab stops the boot',
  'kernel-panic': 'The kernel cannot mount its root file system',
  'wrong-user': 'The AMI has no such user',
  'wrong-key': "Your key is not the instance's key pair",
  'user-data': 'Your user is never created, because the user data is invalid YAML',
  booting: 'The instance is still booting and refuses logins',
  everything: 'The route, network ACL, security group and key are all wrong',
  healthy: 'Nothing is wrong',
} as const;

export type ScenarioName = keyof typeof SCENARIO_DESCRIPTIONS;

export const DEFAULT_SCENARIO: ScenarioName = 'group';
