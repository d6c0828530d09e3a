import type { Evidence, Target } from '../../src/model/evidence.ts';
import { createEmptyNetwork, type Network } from '../../src/model/network.ts';

export const NOW = Date.UTC(2027, 0, 1);
export const CALLER = '203.0.113.7';
export const DEPLOY_KEY = 'SHA256:deploy';
export const ALL_PORTS = { from: 0, to: 65535 };

/** Builds evidence of a reachable public Ubuntu instance and a matching key, then applies `mutate` to it. */
export function buildHealthyEvidence(mutate: (network: Network, target: Target) => void = () => {}): Evidence {
  const network = createEmptyNetwork();
  const buildAllowAllRules = () => [
    { number: 100, action: 'allow' as const, protocol: 'all', ports: ALL_PORTS, cidr: '0.0.0.0/0' },
  ];
  network.instances.items['i-1'] = {
    id: 'i-1',
    name: 'web-1',
    state: 'running',
    startedAt: NOW - 3_600_000,
    firstLaunchedAt: NOW - 3_600_000,
    metadataEndpoint: 'enabled',
    interfaceIds: ['eni-1'],
    status: { system: 'ok', instance: 'ok' },
    image: { id: 'ami-1', name: 'ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server', ownerId: '099720109477' },
    keyName: 'deploy',
    keyPair: { name: 'deploy', fingerprint: DEPLOY_KEY, createdAt: NOW - 86_400_000 },
  };
  network.interfaces.items['eni-1'] = {
    id: 'eni-1',
    instanceId: 'i-1',
    deviceIndex: 0,
    vpcId: 'vpc-1',
    subnetId: 'subnet-1',
    securityGroupIds: ['sg-1'],
    addresses: [{ privateIp: '10.0.1.10', isPrimary: true, public: { ip: '198.51.100.24', isElastic: false } }],
    ipv6Addresses: [],
  };
  network.subnets.items['subnet-1'] = {
    id: 'subnet-1',
    vpcId: 'vpc-1',
    cidr: '10.0.1.0/24',
    zone: 'eu-west-1a',
    aclId: 'acl-1',
    routeTableId: 'rtb-1',
    publicAccessBlock: { mode: 'off' },
  };
  network.securityGroups.items['sg-1'] = {
    id: 'sg-1',
    vpcId: 'vpc-1',
    ingress: [{ protocol: 'tcp', ports: { from: 22, to: 22 }, peer: { kind: 'cidr', cidr: '203.0.113.0/24' } }],
    egress: [{ protocol: 'all', ports: ALL_PORTS, peer: { kind: 'cidr', cidr: '0.0.0.0/0' } }],
  };
  network.acls.items['acl-1'] = {
    id: 'acl-1',
    vpcId: 'vpc-1',
    isDefault: true,
    subnetIds: ['subnet-1'],
    inbound: buildAllowAllRules(),
    outbound: buildAllowAllRules(),
  };
  network.routeTables.items['rtb-1'] = {
    id: 'rtb-1',
    vpcId: 'vpc-1',
    isMain: false,
    subnetIds: ['subnet-1'],
    gatewayIds: [],
    routes: [
      { destination: { kind: 'cidr', cidr: '10.0.0.0/16' }, target: { kind: 'local', id: 'local' }, state: 'active' },
      {
        destination: { kind: 'cidr', cidr: '0.0.0.0/0' },
        target: { kind: 'internet-gateway', id: 'igw-1' },
        state: 'active',
      },
    ],
  };
  network.internetGateways.items['igw-1'] = { id: 'igw-1', vpcId: 'vpc-1' };
  const target: Target = {
    id: 'i-1',
    instanceId: 'i-1',
    scope: {
      account: { value: '123456789012', origin: { kind: 'instance-owner' } },
      region: { value: 'eu-west-1', origin: { kind: 'flag', name: '--region' } },
    },
    host: { value: '198.51.100.24', origin: { kind: 'public-ip', name: 'eni-1' } },
    destination: { interfaceId: 'eni-1', kind: 'public', addressIndex: 0 },
    port: { value: 22, origin: { kind: 'default' } },
    source: { value: { kind: 'cidr', cidr: `${CALLER}/32` }, origin: { kind: 'flag', name: '--source' } },
    user: null,
    localUser: 'me',
    keys: [
      { label: 'deploy.pem', origin: 'identity', type: 'ssh-ed25519', fingerprint: DEPLOY_KEY, awsFingerprints: [] },
    ],
    probe: null,
  };
  mutate(network, target);
  return { collectedAt: NOW, network, targets: [target] };
}
