import { describe, expect, test } from 'vitest';
import { createMissingFact, PENDING } from '../../../../src/model/fact.ts';
import { ALL_PORTS, buildHealthyEvidence } from '../../../support/evidence.ts';
import { predictFirstTarget } from '../../../support/predict.ts';

type Mutator = (resources: any) => unknown;

function predictWith(...mutators: Mutator[]) {
  return predictFirstTarget(
    buildHealthyEvidence((network, target) => {
      const resources = {
        network,
        target,
        instance: network.instances.items['i-1'],
        nic: network.interfaces.items['eni-1'],
        subnet: network.subnets.items['subnet-1'],
        acl: network.acls.items['acl-1'],
        securityGroup: network.securityGroups.items['sg-1'],
        table: network.routeTables.items['rtb-1'],
        gateway: network.internetGateways.items['igw-1'],
      };
      for (const mutate of mutators) mutate(resources);
    }),
  );
}

const DENIED = { missing: 'the call was denied', iamAction: 'ec2:DescribeThings' };
const updateResource =
  (resourceName: string, fields: object): Mutator =>
  (resources) =>
    Object.assign(resources[resourceName], fields);
const markUnread = (table: string, missingReason: object = DENIED) =>
  updateResource('network', { [table]: { items: {}, missingReason } });
const setSource = (cidr: string) =>
  updateResource('target', { source: { value: { kind: 'cidr', cidr }, origin: { kind: 'flag', name: '--source' } } });
const setDestination = (kind: string) =>
  updateResource('target', { destination: { interfaceId: 'eni-1', kind, addressIndex: 0 } });
const buildAclRule = (number: number, action: string, cidr = '0.0.0.0/0', ports = ALL_PORTS) => ({
  number,
  action,
  protocol: 'tcp',
  ports,
  cidr,
});
const toPeer = (cidrOrId: string) =>
  cidrOrId.includes('/')
    ? { kind: 'cidr', cidr: cidrOrId }
    : { kind: cidrOrId.startsWith('sg') ? 'group' : 'prefix-list', id: cidrOrId };
const allowOnly = (peer: string) =>
  updateResource('securityGroup', { ingress: [{ protocol: 'tcp', ports: { from: 22, to: 22 }, peer: toPeer(peer) }] });
const addRoute =
  (cidrOrId: string, kind: string, overrides = {}): Mutator =>
  ({ table }) =>
    table.routes.push({
      destination: toPeer(cidrOrId),
      target: { kind, id: kind === 'internet-gateway' ? 'igw-1' : 'via-1' },
      state: 'active',
      ...overrides,
    });
const addPrefixList = (...cidrs: string[]) =>
  updateResource('network', { prefixLists: { items: { 'pl-1': { id: 'pl-1', cidrs } } } });
const removeDefaultRoute: Mutator = ({ table }) => table.routes.pop();
const removePublicIp: Mutator = ({ nic }) => Object.assign(nic.addresses[0], { public: null });
const removeSource = updateResource('target', { source: createMissingFact('the address service did not answer') });
const IPV6_MUTATORS = [
  setDestination('ipv6'),
  updateResource('nic', { ipv6Addresses: ['2001:db8:1::5'] }),
  setSource('2001:db8:ff::7/128'),
];
const allowIpv6InAcl = updateResource('acl', {
  inbound: [buildAclRule(101, 'allow', '::/0')],
  outbound: [buildAclRule(101, 'allow', '::/0')],
});
const addSecondInterface: Mutator = ({ network, nic, instance }) => {
  network.interfaces.items['eni-2'] = { ...structuredClone(nic), id: 'eni-2', deviceIndex: 1 };
  instance.interfaceIds.push('eni-2');
};
const addEdgeRouteTable =
  (cidr: string): Mutator =>
  ({ network, table }) => {
    const routes = [
      table.routes[0],
      { destination: toPeer(cidr), target: { kind: 'endpoint', id: 'vpce-1' }, state: 'active' },
    ];
    network.routeTables.items.edge = { ...table, id: 'edge', subnetIds: [], gatewayIds: ['igw-1'], routes };
  };

const CASES: { name: string; mutators: Mutator[]; expectedOutcome: string; expectedCodes: string[] }[] = [
  { name: 'nothing blocks the path', mutators: [], expectedOutcome: 'allows', expectedCodes: [] },
  {
    name: 'every layer blocks the path',
    mutators: [
      updateResource('instance', { state: 'stopped' }),
      removePublicIp,
      removeDefaultRoute,
      updateResource('acl', { inbound: [], outbound: [] }),
      allowOnly('10.0.0.0/8'),
    ],
    expectedOutcome: 'blocks',
    expectedCodes: [
      'instance-stopped',
      'no-public-address-yet',
      'no-return-route',
      'nacl-blocks-inbound',
      'nacl-blocks-return',
      'security-group-blocks',
    ],
  },
  {
    name: 'the instance is terminated',
    mutators: [updateResource('instance', { state: 'terminated' }), removePublicIp],
    expectedOutcome: 'blocks',
    expectedCodes: ['instance-terminated'],
  },
  {
    name: 'the instance is pending',
    mutators: [updateResource('instance', { state: 'pending' })],
    expectedOutcome: 'blocks',
    expectedCodes: ['instance-pending'],
  },
  {
    name: 'a status check fails',
    mutators: [updateResource('instance', { status: { system: 'ok', instance: 'impaired' } })],
    expectedOutcome: 'allows',
    expectedCodes: ['status-check-failed'],
  },
  {
    name: 'reading status checks is denied',
    mutators: [updateResource('instance', { status: DENIED })],
    expectedOutcome: 'allows',
    expectedCodes: ['instance-unknown'],
  },
  {
    name: 'the instance has no public IP',
    mutators: [removePublicIp],
    expectedOutcome: 'blocks',
    expectedCodes: ['no-public-address'],
  },
  {
    name: 'the public IP is on another interface',
    mutators: [addSecondInterface, removePublicIp],
    expectedOutcome: 'blocks',
    expectedCodes: ['address-on-other-interface'],
  },
  {
    name: 'the target is a secondary interface',
    mutators: [updateResource('nic', { deviceIndex: 1 })],
    expectedOutcome: 'allows',
    expectedCodes: ['secondary-interface'],
  },
  {
    name: 'the interface was not read',
    mutators: [markUnread('interfaces')],
    expectedOutcome: 'unknown',
    expectedCodes: ['address-unknown'],
  },
  {
    name: 'Block Public Access blocks ingress',
    mutators: [updateResource('subnet', { publicAccessBlock: { mode: 'block-ingress' } })],
    expectedOutcome: 'blocks',
    expectedCodes: ['public-access-blocked'],
  },
  {
    name: 'Block Public Access was not read',
    mutators: [updateResource('subnet', { publicAccessBlock: DENIED })],
    expectedOutcome: 'unknown',
    expectedCodes: ['route-unknown'],
  },
  {
    name: 'the default route is a NAT gateway',
    mutators: [removeDefaultRoute, addRoute('0.0.0.0/0', 'nat-gateway')],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-via-nat'],
  },
  {
    name: 'the default route is a transit gateway',
    mutators: [removeDefaultRoute, addRoute('0.0.0.0/0', 'transit-gateway')],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-wrong-target'],
  },
  {
    name: 'the return route is a blackhole',
    mutators: [addRoute('203.0.113.0/24', 'peering', { state: 'blackhole' })],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-blackhole'],
  },
  {
    name: 'a more specific route captures return traffic',
    mutators: [addRoute('203.0.113.0/24', 'vpn-gateway')],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-steals-return'],
  },
  {
    name: 'a more specific route covers other addresses',
    mutators: [addRoute('203.0.112.0/24', 'vpn-gateway')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'a static route has priority over a propagated one',
    mutators: [addRoute('0.0.0.0/0', 'vpn-gateway', { isPropagated: true })],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'a CIDR route has priority over a prefix list route',
    mutators: [addPrefixList('0.0.0.0/0'), addRoute('pl-1', 'nat-gateway')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'a prefix list route is more specific',
    mutators: [addPrefixList('203.0.113.0/24'), addRoute('pl-1', 'nat-gateway')],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-steals-return'],
  },
  {
    name: "a route's prefix list was not read",
    mutators: [markUnread('prefixLists'), addRoute('pl-1', 'nat-gateway')],
    expectedOutcome: 'unknown',
    expectedCodes: ['route-unknown'],
  },
  {
    name: 'an unread prefix list routes to a gateway endpoint',
    mutators: [markUnread('prefixLists'), addRoute('pl-1', 'endpoint')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the internet gateway is detached',
    mutators: [updateResource('gateway', { vpcId: null })],
    expectedOutcome: 'blocks',
    expectedCodes: ['gateway-detached'],
  },
  {
    name: 'an active route leads to an unread internet gateway',
    mutators: [markUnread('internetGateways')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the default route is a firewall endpoint',
    mutators: [removeDefaultRoute, addRoute('0.0.0.0/0', 'endpoint')],
    expectedOutcome: 'unknown',
    expectedCodes: ['route-via-appliance'],
  },
  {
    name: 'an edge route table diverts the subnet',
    mutators: [addEdgeRouteTable('10.0.1.0/24')],
    expectedOutcome: 'unknown',
    expectedCodes: ['route-edge-diverts'],
  },
  {
    name: 'an edge route table diverts another subnet',
    mutators: [addEdgeRouteTable('10.0.2.0/24')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'a deny rule precedes the allow rule',
    mutators: [updateResource('acl', { inbound: [buildAclRule(100, 'allow'), buildAclRule(90, 'deny')] })],
    expectedOutcome: 'blocks',
    expectedCodes: ['nacl-blocks-inbound'],
  },
  {
    name: 'a deny rule follows the allow rule',
    mutators: [updateResource('acl', { inbound: [buildAclRule(110, 'deny'), buildAclRule(100, 'allow')] })],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'only some ephemeral ports are allowed',
    mutators: [
      updateResource('acl', { outbound: [buildAclRule(100, 'allow', '0.0.0.0/0', { from: 32768, to: 65535 })] }),
    ],
    expectedOutcome: 'partial',
    expectedCodes: ['nacl-partial-return'],
  },
  {
    name: 'the network ACL was not read',
    mutators: [markUnread('acls')],
    expectedOutcome: 'unknown',
    expectedCodes: ['nacl-unknown'],
  },
  {
    name: 'the network ACL lookup is pending',
    mutators: [markUnread('acls', PENDING)],
    expectedOutcome: 'pending',
    expectedCodes: [],
  },
  {
    name: 'one security group is unread and another allows the caller',
    mutators: [updateResource('nic', { securityGroupIds: ['sg-0', 'sg-1'] })],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'one security group is unread and no other allows the caller',
    mutators: [updateResource('nic', { securityGroupIds: ['sg-0', 'sg-1'] }), setSource('192.0.2.1/32')],
    expectedOutcome: 'unknown',
    expectedCodes: ['security-group-unknown'],
  },
  {
    name: 'a prefix list allows the caller',
    mutators: [addPrefixList('203.0.113.7/32'), allowOnly('pl-1')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'a security group reference does not match an internet caller',
    mutators: [allowOnly('sg-1')],
    expectedOutcome: 'blocks',
    expectedCodes: ['security-group-blocks'],
  },
  {
    name: 'a rule allows part of the source CIDR block',
    mutators: [setSource('203.0.112.0/23')],
    expectedOutcome: 'partial',
    expectedCodes: ['security-group-partial'],
  },
  {
    name: 'the network ACL and security group allow disjoint halves',
    mutators: [
      setSource('203.0.112.0/23'),
      updateResource('acl', { inbound: [buildAclRule(100, 'allow', '203.0.112.0/24')] }),
    ],
    expectedOutcome: 'blocks',
    expectedCodes: ['nacl-partial-inbound', 'security-group-partial'],
  },
  {
    name: 'the source and the rule are 0.0.0.0/0',
    mutators: [setSource('0.0.0.0/0'), allowOnly('0.0.0.0/0')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the caller is unknown and the rule is 0.0.0.0/0',
    mutators: [removeSource, allowOnly('0.0.0.0/0')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the caller is unknown and the rule is private',
    mutators: [removeSource, allowOnly('10.0.0.0/8')],
    expectedOutcome: 'blocks',
    expectedCodes: ['security-group-blocks'],
  },
  {
    name: 'the caller is unknown and the rule is one public CIDR block',
    mutators: [removeSource],
    expectedOutcome: 'unknown',
    expectedCodes: ['security-group-unknown'],
  },
  {
    name: "the caller's IP lookup is pending",
    mutators: [updateResource('target', { source: PENDING })],
    expectedOutcome: 'pending',
    expectedCodes: [],
  },
  {
    name: 'a private source connects to a public IP',
    mutators: [setSource('192.168.1.5/32')],
    expectedOutcome: 'unknown',
    expectedCodes: ['security-group-unknown'],
  },
  {
    name: 'a public source connects to a private IP',
    mutators: [setDestination('private'), allowOnly('10.8.0.0/16'), updateResource('acl', { inbound: [] })],
    expectedOutcome: 'unknown',
    expectedCodes: ['private-address'],
  },
  {
    name: 'the source is inside the VPC',
    mutators: [
      setDestination('private'),
      setSource('10.0.2.5/32'),
      allowOnly('10.0.0.0/16'),
      updateResource('subnet', { publicAccessBlock: { mode: 'block-ingress' } }),
    ],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the source is in the same subnet',
    mutators: [setDestination('private'), setSource('10.0.1.5/32'), allowOnly('10.0.0.0/16'), markUnread('acls')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the local route has priority over a propagated one',
    mutators: [
      setDestination('private'),
      setSource('10.0.2.5/32'),
      allowOnly('10.0.0.0/16'),
      addRoute('10.0.2.0/24', 'vpn-gateway', { isPropagated: true }),
    ],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the source may be in the referenced security group',
    mutators: [setDestination('private'), setSource('10.0.2.5/32'), allowOnly('sg-9')],
    expectedOutcome: 'unknown',
    expectedCodes: ['security-group-unknown'],
  },
  {
    name: 'the source is behind a VPN gateway',
    mutators: [
      setDestination('private'),
      setSource('10.8.0.5/32'),
      allowOnly('10.0.0.0/8'),
      addRoute('10.8.0.0/16', 'vpn-gateway'),
    ],
    expectedOutcome: 'unknown',
    expectedCodes: ['route-leaves-view'],
  },
  {
    name: 'no route leads to the VPN source',
    mutators: [setDestination('private'), setSource('10.8.0.5/32'), allowOnly('10.0.0.0/8')],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-wrong-target'],
  },
  {
    name: 'an IPv6 path has only IPv4 rules',
    mutators: [...IPV6_MUTATORS, allowOnly('0.0.0.0/0')],
    expectedOutcome: 'blocks',
    expectedCodes: ['no-return-route', 'nacl-blocks-inbound', 'nacl-blocks-return', 'security-group-blocks'],
  },
  {
    name: 'an IPv6 path is open',
    mutators: [...IPV6_MUTATORS, allowIpv6InAcl, allowOnly('::/0'), addRoute('::/0', 'internet-gateway')],
    expectedOutcome: 'allows',
    expectedCodes: [],
  },
  {
    name: 'the IPv6 route is an egress-only gateway',
    mutators: [...IPV6_MUTATORS, allowIpv6InAcl, allowOnly('::/0'), addRoute('::/0', 'egress-only-gateway')],
    expectedOutcome: 'blocks',
    expectedCodes: ['route-egress-only'],
  },
];

test.each(CASES)('$name', ({ mutators, expectedOutcome, expectedCodes }) => {
  const prediction = predictWith(...mutators);
  expect([prediction.outcome, prediction.findings.map(({ code }) => code)]).toEqual([expectedOutcome, expectedCodes]);
  expect(prediction.steps).toHaveLength(5);
  for (const { resource } of prediction.findings) expect(resource).toBeDefined();
});

describe('messages', () => {
  test.each([
    { mutators: [allowOnly('203.0.113.8/29')], expectedText: 'allows 203.0.113.8/29; your IP is 203.0.113.7' },
    { mutators: [markUnread('acls')], expectedText: 'ec2:DescribeThings' },
    { mutators: [removeSource], expectedText: '--source' },
    {
      mutators: [
        updateResource('acl', { outbound: [buildAclRule(100, 'allow', '0.0.0.0/0', { from: 32768, to: 61000 })] }),
      ],
      expectedText: '1024-32767, 61001-65535',
    },
  ])('includes $expectedText', ({ mutators, expectedText }) =>
    expect(predictWith(...mutators).findings[0]!.message).toContain(expectedText),
  );

  test('marks the deciding rule and reports its location', () => {
    const location = { file: 'network.tf', line: 41 };
    const { findings, steps } = predictWith(
      updateResource('acl', { inbound: [buildAclRule(100, 'allow'), { ...buildAclRule(90, 'deny'), location }] }),
    );
    expect(findings[0]).toMatchObject({ resource: 'acl-1', location });
    expect(steps[3]!.summary).toBe('inbound: denied by rule 90 · outbound: rule 100 allows');
    expect(steps[3]!.tables![0]!.rows.map(({ deciding }) => deciding)).toEqual([true, false, false]);
  });
});

describe('fixes', () => {
  const getFirstFix = (...mutators: Mutator[]): any => predictWith(...mutators).findings[0]!.fix;

  test('numbers a new network ACL rule before the deny rule', () => {
    const fix = getFirstFix(
      updateResource('acl', {
        subnetIds: ['subnet-1', 'subnet-2'],
        inbound: [buildAclRule(50, 'deny'), buildAclRule(49, 'allow', '10.0.0.0/8')],
      }),
    );
    expect(fix.changes).toMatchObject([{ number: 48, cidr: '203.0.113.7/32', ports: { from: 22, to: 22 } }]);
    expect(fix.impact).toContain('subnet-2');
  });

  test('renumbers network ACL rules only when no number is free', () => {
    const { changes } = getFirstFix(
      updateResource('acl', { inbound: [buildAclRule(1, 'deny'), buildAclRule(2, 'allow'), buildAclRule(9, 'allow')] }),
    );
    expect(changes).toMatchObject([{ from: 2, to: 3 }, { from: 1, to: 2 }, { number: 1 }]);
  });

  test('creates an internet gateway only when none exists', () => {
    const removeGateways = updateResource('network', { internetGateways: { items: {} } });
    expect(getFirstFix(removeDefaultRoute).changes).toMatchObject([{ kind: 'add-route', target: { id: 'igw-1' } }]);
    expect(getFirstFix(removeDefaultRoute, removeGateways).changes).toMatchObject([
      { kind: 'create-internet-gateway' },
      { kind: 'add-route' },
    ]);
    expect(getFirstFix(removeDefaultRoute, markUnread('internetGateways')).changes).toBeUndefined();
    expect(getFirstFix(addRoute('203.0.113.7/32', 'nat-gateway')).changes).toMatchObject([{ kind: 'replace-route' }]);
  });

  test('names the owner of a shared VPC', () => {
    expect(
      getFirstFix(
        removeDefaultRoute,
        updateResource('nic', { ownerId: '111' }),
        updateResource('table', { ownerId: '222' }),
      ).impact,
    ).toContain('222');
  });

  test.each([removeSource, setSource('0.0.0.0/0'), setSource('128.0.0.0/1')])(
    'proposes no change for an unknown or very wide source (%#)',
    (source) => {
      const { findings } = predictWith(
        source,
        removeDefaultRoute,
        updateResource('acl', { inbound: [], outbound: [] }),
        updateResource('securityGroup', { ingress: [] }),
      );
      expect(findings).toHaveLength(4);
      for (const finding of findings) expect(finding.fix).not.toHaveProperty('changes');
    },
  );
});
