import { SSH_PORT } from '../../model/defaults.ts';
import {
  buildAccount,
  createTcpPermission,
  DEMO_IDS,
  type DemoAccount,
  INSTANCE_NAME,
  OFFICE_CIDR,
  PRIVATE_IP,
} from './account.ts';

export const BASTION_NAME = 'bastion';
export const BASTION_PRIVATE_IP = '10.0.1.10';
export const BASTION_IDS = {
  instance: 'i-0b1a2c3d4e5f67890',
  interface: 'eni-0c5e7a9b1d3f24680',
  securityGroup: 'sg-03a9d5b7f1c2e4680',
} as const;

/** Adds a public instance to the subnet of `account`. Its security group allows `port` from the caller. */
export function addBastion(account: DemoAccount, port: number): DemoAccount {
  const replacements = [
    [DEMO_IDS.instance, BASTION_IDS.instance],
    [DEMO_IDS.interface, BASTION_IDS.interface],
    [DEMO_IDS.securityGroup, BASTION_IDS.securityGroup],
    [PRIVATE_IP, BASTION_PRIVATE_IP],
    [PRIVATE_IP.replaceAll('.', '-'), BASTION_PRIVATE_IP.replaceAll('.', '-')],
    [INSTANCE_NAME, BASTION_NAME],
    ['"web"', `"${BASTION_NAME}"`],
  ] as const;
  // A diagnosis assumes that a jump host which it finds listens on port 22.
  const ingress = [SSH_PORT, port].map((allowedPort) => createTcpPermission(allowedPort, OFFICE_CIDR, 'office'));
  const json = replacements.reduce(
    (text, [from, to]) => text.replaceAll(from, to),
    JSON.stringify(buildAccount({ ingress })),
  );
  const copy = JSON.parse(json, (key, value) => (key.endsWith('Time') ? new Date(value) : value)) as DemoAccount;
  return {
    ...account,
    Instances: [...account.Instances, ...copy.Instances],
    NetworkInterfaces: [...account.NetworkInterfaces, ...copy.NetworkInterfaces],
    SecurityGroups: [...account.SecurityGroups, ...copy.SecurityGroups],
  };
}
