import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { listChanges } from '../../../../src/engine/finding.ts';
import { applyChanges } from '../../../../src/engine/fix/apply.ts';
import { createMissingFact } from '../../../../src/model/fact.ts';
import { predictFirstTarget } from '../../../support/predict.ts';
import {
  buildAclAllowRule,
  buildCidrPeer,
  buildModelRoute,
  buildSshRules,
  buildTransitRoute,
  buildTwoVpcEvidence,
  createPeeringMutator,
  type TwoVpcMutator,
} from '../../../support/two-vpc-evidence.ts';

const RUN_OPTIONS = { seed: 22, numRuns: 200 };

/** Mutations of one side of the connection. `peerNumber` is the number of the other VPC. */
const SIDE_MUTATIONS: ((side: any, peerNumber: number, network: any) => unknown)[] = [
  (side) => side.rtb.routes.splice(2, 1),
  (side, peerNumber) => side.rtb.routes.push(buildModelRoute(`10.${peerNumber}.0.0/16`, 'peering', 'pcx-1')),
  (side, peerNumber) => side.rtb.routes.push(buildModelRoute(`10.${peerNumber}.1.0/24`, 'peering', 'pcx-2')),
  (side) => (side.subnet.zone = 'eu-west-1b'),
  (side) => (side.attachment.subnetIds = [side.subnet.id]),
  (side, _, network) => {
    const id = `${side.attachmentSubnet.id}b`;
    network.subnets.items[id] = { ...side.attachmentSubnet, id, zone: 'eu-west-1b', aclId: side.acl.id };
    if (!side.attachment.subnetIds.includes(side.subnet.id)) side.attachment.subnetIds.push(id);
  },
  (side) => (side.attachment.routeTableId = null),
  (side) => (side.attachment.supportsSecurityGroupReferences = false),
  (side) => (side.attachment.applianceMode = true),
  (side) => (side.transit.routes = []),
  (side, peerNumber) => side.transit.routes.push(buildTransitRoute(`10.${peerNumber}.1.0/24`, null)),
  (side, peerNumber) => side.transit.routes.push(buildTransitRoute(`10.${peerNumber}.0.0/16`, 'tgw-attach-3')),
  (side, peerNumber) =>
    side.transit.routes.push(buildTransitRoute(`10.${peerNumber}.1.0/25`, `tgw-attach-${peerNumber}`)),
  (side, peerNumber) => (side.acl.inbound = [buildAclAllowRule(`10.${3 - peerNumber}.0.0/16`)]),
  (side, peerNumber) => (side.acl.inbound = [buildAclAllowRule(`10.${peerNumber}.0.0/16`)]),
  (side) => (side.attachmentAcl.inbound = []),
  (side) => (side.attachmentAcl.outbound = []),
  (side) => (side.attachmentSubnet.aclId = side.acl.id),
  (side, peerNumber) => (side.sg.ingress = buildSshRules({ kind: 'group', id: `sg-${peerNumber}` })),
  (side, peerNumber) => (side.sg.egress = buildSshRules({ kind: 'group', id: `sg-${peerNumber}` })),
  (_, __, network) => (network.transitGateways.items['tgw-1'].supportsSecurityGroupReferences = true),
  (_, __, network) => (network.peerings.items['pcx-1'].state = 'pending-acceptance'),
];

const useVpnSource: TwoVpcMutator = ({ network, third, to, target }) => {
  network.transitAttachments.items['tgw-attach-f'] = {
    ...third.attachment,
    id: 'tgw-attach-f',
    kind: 'vpn',
    vpcId: null,
    subnetIds: [],
  };
  to.transit.routes.push(buildTransitRoute('10.8.0.0/16', 'tgw-attach-f'));
  target.source.value = buildCidrPeer('10.8.0.5/32');
};

/** Each value selects a mutation (value >> 1) and the side that it applies to (value % 2). */
const mutationsArbitrary = fc.uniqueArray(fc.nat(SIDE_MUTATIONS.length * 2 - 1), { maxLength: 6 });
const buildEvidence = (selections: number[], ...mutators: TwoVpcMutator[]) =>
  buildTwoVpcEvidence(
    createPeeringMutator('pcx-1', 1, 2),
    createPeeringMutator('pcx-2', 2, 3),
    ...mutators,
    ({ to, from, network }) => {
      for (const selection of selections)
        SIDE_MUTATIONS[selection >> 1]!(selection % 2 ? from : to, selection % 2 ? 1 : 2, network);
    },
  );
const evidenceArbitrary = fc
  .tuple(mutationsArbitrary, fc.nat(4))
  .map(([selections, kind]) => buildEvidence(selections, ...(kind ? [] : [useVpnSource])));

function reverseDeep(value: any): any {
  if (Array.isArray(value)) return value.map(reverseDeep).reverse();
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value)
      .map(([key, child]) => [key, reverseDeep(child)])
      .reverse(),
  );
}

test('does not depend on the order of API responses', async () => {
  await fc.assert(
    fc.property(evidenceArbitrary, (evidence) => {
      expect(predictFirstTarget({ ...evidence, network: reverseDeep(evidence.network) }).findings).toEqual(
        predictFirstTarget(evidence).findings,
      );
    }),
    RUN_OPTIONS,
  );
});

const FACT_KEYS =
  /^(vpcId|subnetId|zone|aclId|routeTableId|cidrs?|state|gatewayId|supportsSecurityGroupReferences|applianceMode|securityGroupIds|attachmentId|destination|target|privateIp)$/;

/** Lists functions that each remove one fact from `network`: a field or a whole resource. */
function listFactRemovers(network: any) {
  const removers: (() => void)[] = [];
  const visitFields = (value: any) => {
    for (const [key, child] of Object.entries(value)) {
      if (FACT_KEYS.test(key) || (key === 'subnetIds' && 'kind' in value))
        removers.push(() => (value[key] = createMissingFact('removed')));
      else if (child && typeof child === 'object' && key !== 'peer') visitFields(child);
    }
  };
  for (const [name, table] of Object.entries<any>(network)) {
    if (name === 'instances') continue;
    visitFields(table.items);
    for (const id of Object.keys(table.items)) {
      removers.push(() => {
        delete table.items[id];
        table.missingReason = createMissingFact('removed');
      });
    }
  }
  return removers;
}

test('never returns the opposite outcome when facts are removed', async () => {
  const seenOutcomes = new Set();
  await fc.assert(
    fc.property(
      evidenceArbitrary,
      fc.array(fc.noBias(fc.nat(9999)), { minLength: 1, maxLength: 8 }),
      (evidence, selections) => {
        const originalOutcome = predictFirstTarget(evidence).outcome;
        const reducedEvidence = JSON.parse(JSON.stringify(evidence));
        const removers = listFactRemovers(reducedEvidence.network);
        for (const selection of selections) removers[selection % removers.length]!();
        seenOutcomes.add(originalOutcome);
        expect([originalOutcome, 'unknown']).toContain(predictFirstTarget(reducedEvidence).outcome);
      },
    ),
    { ...RUN_OPTIONS, numRuns: 600 },
  );
  expect([...seenOutcomes].sort()).toEqual(['allows', 'blocks', 'unknown']);
});

test('opens the path when all fixes of one run are applied', async () => {
  await fc.assert(
    fc.property(mutationsArbitrary, (selections) => {
      const evidence = buildEvidence(selections);
      const changes = predictFirstTarget(evidence).findings.flatMap(({ fix }) => listChanges(fix));
      const prediction = predictFirstTarget({ ...evidence, network: applyChanges(evidence.network, changes) });
      expect(prediction.findings.filter(({ severity }) => severity !== 'note')).toEqual([]);
    }),
    RUN_OPTIONS,
  );
});
