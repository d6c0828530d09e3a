import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { createMissingFact } from '../../../../src/model/fact.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';
import { predictFirstTarget } from '../../../support/predict.ts';

const RUN_OPTIONS = { seed: 22, numRuns: 400 };

// Uses eight caller IPs and a few port boundaries, so that brute force can try every distinct case.
const subnetArbitrary = fc.tuple(fc.integer({ min: 0, max: 7 }), fc.constantFrom(0, 0, 29, 30, 31, 32));
const cidr = subnetArbitrary.map(([host, prefixLength]) =>
  prefixLength ? `203.0.113.${host & (255 << (32 - prefixLength))}/${prefixLength}` : '0.0.0.0/0',
);
const ports = fc.record({
  from: fc.constantFrom(0, 0, 22, 1024, 2000),
  to: fc.constantFrom(2000, 40000, 65535, 65535),
});
const protocol = fc.constantFrom('tcp', 'all', 'udp');
const aclRules = fc.uniqueArray(
  fc.record({
    number: fc.integer({ min: 1, max: 9 }),
    action: fc.constantFrom('allow', 'allow', 'deny'),
    protocol,
    ports,
    cidr,
  }),
  { selector: ({ number }) => number, minLength: 2 },
);
const peerArbitrary = cidr.map((cidrBlock) => ({ kind: 'cidr', cidr: cidrBlock }));
const target = fc
  .constantFrom('internet-gateway', 'internet-gateway', 'nat-gateway')
  .map((kind) => ({ kind, id: 'igw-1' }));
const vpcArbitrary = fc.record({
  inbound: aclRules,
  outbound: aclRules,
  ingress: fc.array(fc.record({ protocol, ports, peer: peerArbitrary }), { minLength: 2 }),
  routes: fc.uniqueArray(fc.record({ destination: peerArbitrary, target, state: fc.constant('active') }), {
    selector: ({ destination }) => destination.cidr,
    minLength: 2,
  }),
  source: cidr.filter((cidrBlock) => cidrBlock !== '0.0.0.0/0'),
});

function predictVpc({ inbound, outbound, ingress, routes, source }: any) {
  return predictFirstTarget(
    buildHealthyEvidence((network, callerTarget) => {
      Object.assign(network.acls.items['acl-1']!, { inbound, outbound });
      network.securityGroups.items['sg-1']!.ingress = ingress;
      network.routeTables.items['rtb-1']!.routes = routes;
      callerTarget.source = source
        ? { value: { kind: 'cidr', cidr: source }, origin: { kind: 'flag', name: '--source' } }
        : createMissingFact('removed');
    }),
  );
}

function containsHost(cidrBlock: string, host: number) {
  const [base, prefixLength] = cidrBlock.split('.')[3]!.split('/').map(Number) as [number, number];
  return prefixLength === 0 || host >> (32 - prefixLength) === base >> (32 - prefixLength);
}

function canConnect({ inbound, outbound, ingress, routes }: any, host: number, replyPort: number) {
  const matchesPort = (rule: any, port: number) =>
    rule.protocol === 'all' || (rule.protocol === 'tcp' && rule.ports.from <= port && port <= rule.ports.to);
  const isAllowedByAcl = (rules: any[], port: number) =>
    rules
      .toSorted((left, right) => left.number - right.number)
      .find((rule) => matchesPort(rule, port) && containsHost(rule.cidr, host))?.action === 'allow';
  const getPrefixLength = (route: any) => Number(route.destination.cidr.split('/')[1]);
  const [route] = routes
    .filter((candidate: any) => containsHost(candidate.destination.cidr, host))
    .sort((left: any, right: any) => getPrefixLength(right) - getPrefixLength(left));
  const isAllowedByGroup = ingress.some((rule: any) => matchesPort(rule, 22) && containsHost(rule.peer.cidr, host));
  return (
    isAllowedByGroup &&
    isAllowedByAcl(inbound, 22) &&
    isAllowedByAcl(outbound, replyPort) &&
    route?.target.kind === 'internet-gateway'
  );
}

test('matches a brute-force check of every address and port', async () => {
  const seenOutcomes = new Set();
  await fc.assert(
    fc.property(vpcArbitrary, (vpc) => {
      const hosts = [0, 1, 2, 3, 4, 5, 6, 7].filter((host) => containsHost(vpc.source, host));
      const results = hosts.flatMap((host) => [1024, 2000, 2001, 40001].map((port) => canConnect(vpc, host, port)));
      const expected = results.every(Boolean) ? 'allows' : results.some(Boolean) ? 'partial' : 'blocks';
      seenOutcomes.add(expected);
      expect(predictVpc(vpc).outcome).toBe(expected);
    }),
    RUN_OPTIONS,
  );
  expect(seenOutcomes.size).toBe(3);
});

test('does not depend on the order of rules and routes', async () => {
  await fc.assert(
    fc.property(vpcArbitrary, (vpc) => {
      const reversed = Object.entries(vpc).map(([key, value]) => [
        key,
        Array.isArray(value) ? value.toReversed() : value,
      ]);
      expect(predictVpc(Object.fromEntries(reversed)).findings).toEqual(predictVpc(vpc).findings);
    }),
    RUN_OPTIONS,
  );
});

test('never returns the opposite outcome when facts are removed', async () => {
  await fc.assert(
    fc.property(
      vpcArbitrary,
      fc.array(fc.nat(999), { minLength: 1, maxLength: 4 }),
      fc.boolean(),
      (vpc, fieldIndexes, shouldKeepSource) => {
        const originalOutcome = predictVpc(vpc).outcome;
        const reducedVpc: any = JSON.parse(JSON.stringify(vpc));
        const fields = [reducedVpc.inbound, reducedVpc.outbound, reducedVpc.ingress, reducedVpc.routes]
          .flat()
          .flatMap((rule) => Object.keys(rule).map((key) => [rule, key]));
        for (const fieldIndex of fieldIndexes) {
          const [rule, key] = fields[fieldIndex % fields.length]!;
          rule[key] = createMissingFact('removed');
        }
        if (!shouldKeepSource) reducedVpc.source = undefined;
        // With an unknown source, a path that is fully open to one caller may be only partly open to the others.
        const allowedOutcomes = [
          originalOutcome,
          'unknown',
          ...(!shouldKeepSource && originalOutcome === 'allows' ? ['partial'] : []),
        ];
        expect(allowedOutcomes).toContain(predictVpc(reducedVpc).outcome);
      },
    ),
    { ...RUN_OPTIONS, numRuns: 1000 },
  );
});
