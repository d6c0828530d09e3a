import { describe, expect, test } from 'vitest';
import { createMissingFact } from '../../../../src/model/fact.ts';
import { createUnassignedAddress } from '../../../../src/model/network.ts';
import type { Finding } from '../../../../src/model/report.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { ALL_PORTS, buildHealthyEvidence } from '../../../support/evidence.ts';
import { buildCidrPeer, buildModelRoute, buildSshRules } from '../../../support/two-vpc-evidence.ts';

type Mutator = (resources: any) => unknown;

const SSH_PORTS = { from: 22, to: 22 };
const buildAclAllowRules = (cidrBlock: string, ports = ALL_PORTS) => [
  { number: 100, action: 'allow', protocol: 'tcp', ports, cidr: cidrBlock },
];

/**
 * Diagnoses a connection from bastion i-2 to the private IP of i-1, after applying `mutators`. Each instance has its
 * own subnet, security group, network ACL and route table.
 */
function diagnoseFromBastion(...mutators: Mutator[]) {
  const evidence = buildHealthyEvidence((network: any, target) => {
    const idPrefixByTable = {
      instances: 'i',
      interfaces: 'eni',
      subnets: 'subnet',
      securityGroups: 'sg',
      acls: 'acl',
      routeTables: 'rtb',
    };
    const [to, from]: any[] = [{}, {}];
    for (const [table, prefix] of Object.entries(idPrefixByTable)) {
      to[prefix] = network[table].items[`${prefix}-1`];
      const json = JSON.stringify(to[prefix]).replace(/\b(i|eni|subnet|sg|acl|rtb)-1\b/g, '$1-2');
      from[prefix] = JSON.parse(json.replaceAll('10.0.1.', '10.0.2.').replace('100.24', '100.25'));
      network[table].items[`${prefix}-2`] = from[prefix];
    }
    to.sg.ingress = buildSshRules({ kind: 'group', id: 'sg-2' });
    target.source = { value: { kind: 'instance', instanceId: 'i-2' }, origin: { kind: 'bastion' } };
    target.destination!.kind = 'private';
    for (const mutate of mutators) mutate({ to, from, target, network });
  });
  const { verdict, findings } = diagnose(evidence);
  const problems = findings.filter(({ severity }) => severity !== 'note');
  return { verdict, problems, codes: problems.map(({ code }) => code) };
}

const unassignSourceIps: Mutator = ({ from }) => {
  from.eni.addresses = [
    {
      privateIp: createMissingFact('later'),
      isPrimary: true,
      public: { ip: createMissingFact('later'), isElastic: false },
    },
  ];
};
const usePublicIp: Mutator = ({ target }) => (target.destination.kind = 'public');
const allowOnly =
  (peer: object): Mutator =>
  ({ to }) =>
    (to.sg.ingress = buildSshRules(peer));
const removeSourceEgress: Mutator = ({ from }) => (from.sg.egress = []);
const removeSourcePublicIp: Mutator = ({ from }) => (from.eni.addresses[0].public = null);
const moveSourceToOtherVpc: Mutator = ({ from }) => {
  Object.assign(from.eni, { vpcId: 'vpc-2', addresses: [{ privateIp: '10.9.2.10', isPrimary: true, public: null }] });
  from.rtb.routes[0].destination.cidr = '10.9.0.0/16';
};
const addPeeringRoutes: Mutator = ({ from, to }) => {
  from.rtb.routes.push(buildModelRoute('10.0.0.0/16', 'peering', 'pcx-1'));
  to.rtb.routes.push(buildModelRoute('10.9.0.0/16', 'peering', 'pcx-1'));
};

describe('a connection from an instance', () => {
  test.each<{ name: string; mutators: Mutator[]; expectedVerdict: string; expectedCodes: string[] }>([
    { name: "a rule references the source's security group", mutators: [], expectedVerdict: 'ok', expectedCodes: [] },
    {
      name: 'a rule references the security group of a source without an IP yet',
      mutators: [unassignSourceIps],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "a rule allows the source's whole subnet",
      mutators: [unassignSourceIps, allowOnly(buildCidrPeer('10.0.2.0/24'))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "a rule allows half of the source's subnet",
      mutators: [unassignSourceIps, allowOnly(buildCidrPeer('10.0.2.0/25'))],
      expectedVerdict: 'unknown',
      expectedCodes: ['security-group-unknown'],
    },
    {
      name: 'a rule allows another subnet',
      mutators: [unassignSourceIps, allowOnly(buildCidrPeer('10.0.3.0/24'))],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: "a rule allows the source's future private IP",
      mutators: [unassignSourceIps, allowOnly(createUnassignedAddress('i-2', 'private'))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "a rule allows another instance's future private IP",
      mutators: [unassignSourceIps, allowOnly(createUnassignedAddress('i-1', 'private'))],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: "a rule allows the source's public IP on a private path",
      mutators: [unassignSourceIps, allowOnly(createUnassignedAddress('i-2', 'public'))],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: "a network ACL allows the source's future private IP",
      mutators: [unassignSourceIps, ({ to }) => (to.acl.inbound[0].cidr = createUnassignedAddress('i-2', 'private'))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'the source has no egress rule',
      mutators: [removeSourceEgress],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks-egress'],
    },
    {
      name: "the source allows egress to the target's security group",
      mutators: [({ from }) => (from.sg.egress = buildSshRules({ kind: 'group', id: 'sg-1' }))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'the target has no egress rule',
      mutators: [({ to }) => (to.sg.egress = [])],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "the source's network ACL blocks outbound traffic",
      mutators: [({ from }) => (from.acl.outbound = [])],
      expectedVerdict: 'fail',
      expectedCodes: ['nacl-blocks-source'],
    },
    {
      name: "the source's network ACL blocks return traffic",
      mutators: [({ from }) => (from.acl.inbound = buildAclAllowRules('0.0.0.0/0', SSH_PORTS))],
      expectedVerdict: 'fail',
      expectedCodes: ['nacl-blocks-source'],
    },
    {
      name: "the source's network ACL allows Linux's ephemeral ports",
      mutators: [({ from }) => (from.acl.inbound = buildAclAllowRules('10.0.0.0/16', { from: 32768, to: 61000 }))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "the source's network ACL allows some ephemeral ports",
      mutators: [({ from }) => (from.acl.inbound = buildAclAllowRules('10.0.0.0/16', { from: 49152, to: 65535 }))],
      expectedVerdict: 'ok',
      expectedCodes: ['nacl-partial-source'],
    },
    {
      name: "the target's network ACL blocks both directions",
      mutators: [({ to }) => Object.assign(to.acl, { inbound: [], outbound: [] })],
      expectedVerdict: 'fail',
      expectedCodes: ['nacl-blocks-inbound', 'nacl-blocks-return'],
    },
    {
      name: 'a network ACL blocks everything, but both are in one subnet',
      mutators: [
        unassignSourceIps,
        ({ from, to }) => {
          from.eni.subnetId = 'subnet-1';
          to.acl.inbound = [];
          to.acl.outbound = [];
        },
      ],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'public path with a security group reference',
      mutators: [usePublicIp],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: "public path with a rule for the source's public IP",
      mutators: [usePublicIp, allowOnly(buildCidrPeer('198.51.100.25/32'))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: "public path with a rule for the source's future public IP",
      mutators: [usePublicIp, unassignSourceIps, allowOnly(createUnassignedAddress('i-2', 'public'))],
      expectedVerdict: 'ok',
      expectedCodes: [],
    },
    {
      name: 'public path with a rule for another IP',
      mutators: [usePublicIp, unassignSourceIps, allowOnly(buildCidrPeer('203.0.113.7/32'))],
      expectedVerdict: 'fail',
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: 'public path from a source without a public IP',
      mutators: [usePublicIp, removeSourcePublicIp, allowOnly(buildCidrPeer('0.0.0.0/0'))],
      expectedVerdict: 'fail',
      expectedCodes: ['source-without-address'],
    },
    {
      name: 'public path through an unread NAT gateway',
      mutators: [
        usePublicIp,
        removeSourcePublicIp,
        allowOnly(buildCidrPeer('0.0.0.0/0')),
        ({ from }) => (from.rtb.routes[1] = buildModelRoute('0.0.0.0/0', 'nat-gateway', 'nat-1')),
      ],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-unknown'],
    },
    {
      name: 'the source is in another VPC',
      mutators: [moveSourceToOtherVpc],
      expectedVerdict: 'fail',
      expectedCodes: ['no-route-from-source', 'route-wrong-target'],
    },
    {
      name: 'the source is in another VPC with the same CIDR block',
      mutators: [({ from }) => (from.eni.vpcId = 'vpc-2')],
      expectedVerdict: 'fail',
      expectedCodes: ['no-route-from-source', 'route-wrong-target'],
    },
    {
      name: 'the peering connection was not read',
      mutators: [moveSourceToOtherVpc, addPeeringRoutes],
      expectedVerdict: 'unknown',
      expectedCodes: ['route-unknown', 'route-leaves-view'],
    },
    {
      name: 'the source instance was not read',
      mutators: [({ network }) => delete network.instances.items['i-2']],
      expectedVerdict: 'unknown',
      expectedCodes: ['address-unknown'],
    },
  ])('$name', ({ mutators, expectedVerdict, expectedCodes }) => {
    expect(diagnoseFromBastion(...mutators)).toMatchObject({ verdict: expectedVerdict, codes: expectedCodes });
  });

  test('gives every blocker a verified fix that references a security group where possible', () => {
    const { problems } = diagnoseFromBastion(unassignSourceIps, removeSourceEgress, ({ from, to }) => {
      to.sg.ingress = [];
      for (const { acl } of [from, to]) Object.assign(acl, { inbound: [], outbound: [] });
    });
    expect(problems.map(({ fix }) => ({ summary: fix?.summary, verified: fix?.verified }))).toEqual([
      { summary: 'Allow outbound TCP 22 to 10.0.1.10/32 in acl-2, as rule 100.', verified: true },
      { summary: 'Allow inbound TCP 32768-60999 from 10.0.1.10/32 in acl-2, as rule 100.', verified: true },
      { summary: 'Allow inbound TCP 22 from 10.0.2.0/24 in acl-1, as rule 100.', verified: true },
      { summary: 'Allow outbound TCP 32768-60999 to 10.0.2.0/24 in acl-1, as rule 100.', verified: true },
      { summary: 'Allow TCP 22 outbound to sg-1 in sg-2.', verified: true },
      { summary: 'Allow TCP 22 from sg-2 in sg-1.', verified: true },
    ]);
  });
});

test('replaces a route that captures part of the source CIDR block', () => {
  const { problems } = diagnoseFromBastion(
    usePublicIp,
    allowOnly(buildCidrPeer('203.0.113.0/24')),
    ({ to, target }) => {
      target.source.value = buildCidrPeer('203.0.113.0/24');
      to.rtb.routes.push(buildModelRoute('203.0.113.64/26', 'nat-gateway', 'nat-1'));
    },
  );
  expect(problems).toMatchObject([{ code: 'route-steals-return', fix: { verified: true } }]);
  expect(problems[0]!.fix!.commands).toEqual([expect.stringMatching(/replace-route .* 203\.0\.113\.64\/26 /)]);
});

describe('a bastion behind a NAT gateway', () => {
  const addNatGateway: Mutator = ({ from, network }) => {
    from.rtb.routes[1] = buildModelRoute('0.0.0.0/0', 'nat-gateway', 'nat-1');
    network.natGateways.items['nat-1'] = { id: 'nat-1', subnetId: 'subnet-1', public: { ip: '198.51.100.9' } };
  };
  const moveNatToSourceSubnet: Mutator = ({ network }) => (network.natGateways.items['nat-1'].subnetId = 'subnet-2');

  test.each<{ name: string; mutators: Mutator[]; expectedCodes: string[] }>([
    {
      name: "has the NAT gateway's public IP as its source",
      mutators: [removeSourcePublicIp, allowOnly(buildCidrPeer('198.51.100.9/32'))],
      expectedCodes: [],
    },
    {
      name: 'does not have its own public IP as its source',
      mutators: [allowOnly(buildCidrPeer('198.51.100.25/32'))],
      expectedCodes: ['security-group-blocks'],
    },
    {
      name: 'is blocked when the NAT gateway has no internet route',
      mutators: [moveNatToSourceSubnet, allowOnly(buildCidrPeer('0.0.0.0/0'))],
      expectedCodes: ['no-route-from-source'],
    },
  ])('$name', ({ mutators, expectedCodes }) => {
    expect(diagnoseFromBastion(usePublicIp, addNatGateway, ...mutators).codes).toEqual(expectedCodes);
  });
});

describe('findings and fixes that interact', () => {
  const routeThroughNat: Mutator = ({ from, to, network }) => {
    from.rtb.routes[1] = buildModelRoute('0.0.0.0/0', 'nat-gateway', 'nat-1');
    network.natGateways.items['nat-1'] = { id: 'nat-1', subnetId: 'subnet-1', public: { ip: '198.51.100.9' } };
    to.sg.ingress = buildSshRules(buildCidrPeer('0.0.0.0/0'));
  };
  const restrictReturnPorts: Mutator = ({ to }) => {
    const [highPortRule] = buildAclAllowRules('0.0.0.0/0', { from: 49152, to: 65535 });
    to.acl.outbound = [...buildAclAllowRules('0.0.0.0/0', SSH_PORTS), { ...highPortRule, number: 200 }];
  };
  const listCommands = (problems: Finding[]) => problems.flatMap(({ fix }) => fix?.commands ?? []);

  test('reports partly open network ACLs on both sides of a NAT gateway as warnings', () => {
    const { verdict, codes } = diagnoseFromBastion(usePublicIp, routeThroughNat, restrictReturnPorts);
    expect({ verdict, codes }).toEqual({ verdict: 'ok', codes: ['nacl-partial-return', 'nacl-partial-return'] });
  });

  test('reports an unknown route when a future public IP may be routed through a NAT gateway', () => {
    const { codes } = diagnoseFromBastion(usePublicIp, routeThroughNat, ({ from, to }) => {
      from.rtb.routes.push(buildModelRoute('200.0.0.0/5', 'internet-gateway', 'igw-1'));
      to.eni.addresses[0].public = null;
    });
    expect(codes).toEqual(['no-public-address', 'route-unknown']);
  });

  test('gives two new rules in one network ACL different numbers', () => {
    const commands = listCommands(diagnoseFromBastion(usePublicIp, routeThroughNat, restrictReturnPorts).problems);
    expect(commands.map((line) => /--rule-number (\d+)/.exec(line)![1])).toEqual(['210', '220']);
  });

  test('does not verify an internet gateway route for a caller without a public IP', () => {
    const { problems } = diagnoseFromBastion(
      usePublicIp,
      removeSourcePublicIp,
      allowOnly(buildCidrPeer('0.0.0.0/0')),
      ({ from }) => {
        from.eni.vpcId = 'vpc-2';
        from.rtb.routes.pop();
      },
    );
    expect(problems).toMatchObject([{ code: 'no-route-from-source', fix: { verified: false } }]);
  });

  test('attaches the internet gateway once, before associating an Elastic IP', () => {
    const { findings } = diagnose(
      buildHealthyEvidence((network) => {
        network.interfaces.items['eni-1']!.addresses[0]!.public = null;
        network.internetGateways.items['igw-1']!.vpcId = null;
        network.routeTables.items['rtb-1']!.routes[1]!.state = 'blackhole';
      }),
    );
    expect(listCommands(findings).map((line) => /aws ec2 (\S+)/.exec(line)![1])).toEqual([
      'attach-internet-gateway',
      'allocate-address',
      'associate-address',
    ]);
  });
});

describe('a caller with no route to a public IP in another VPC', () => {
  const removeDefaultRoute: Mutator = ({ from }) => from.rtb.routes.pop();
  const findRouteFix = (...mutators: Mutator[]) =>
    diagnoseFromBastion(usePublicIp, moveSourceToOtherVpc, removeDefaultRoute, ...mutators).problems.find(
      ({ code }) => code === 'no-route-from-source',
    )!.fix!;

  test('is routed to a NAT gateway when it has no public IP', () => {
    const { summary, commands = [] } = findRouteFix();
    expect(summary).toMatch(/^Route 198\.51\.100\.24\S* in rtb-2 to a NAT gateway in a public subnet/);
    expect(commands).toEqual([]);
  });

  test('is routed to an internet gateway when it has a public IP', () => {
    const { summary } = findRouteFix(
      ({ from }) => (from.eni.addresses[0].public = { ip: '198.51.100.25', isElastic: false }),
    );
    expect(summary).toMatch(/igw-|internet gateway/);
  });
});

test('suggests a jump host or a tunnel for an instance without a public IP', () => {
  const evidence = buildHealthyEvidence(
    (network: any) => (network.interfaces.items['eni-1'].addresses[0].public = null),
  );
  expect(diagnose(evidence).findings[0]).toMatchObject({
    code: 'no-public-address',
    message: expect.stringMatching(/-J.*--via eice.*--via ssm/),
  });
});
