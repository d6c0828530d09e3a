import assert from 'node:assert/strict';
import { createMissingFact } from '../../../src/model/fact.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';
import { buildAclAllowRule, buildCidrPeer, buildModelRoute, buildSshRules } from '../../support/two-vpc-evidence.ts';
import { type BenchmarkCandidate, GROWTH_GOAL, type Job } from '../harness.ts';

/** Creates the worst case: an unknown source IP, and `count` CIDR blocks that are neither adjacent nor overlapping. */
function createRulesCandidate(count: number): BenchmarkCandidate {
  const cidrBlocks = Array.from({ length: count }, (_, index) => `11.${index >> 8}.${index & 255}.0/25`);
  const run = async () => {
    const evidence = buildHealthyEvidence((network: any, target) => {
      target.source = createMissingFact('it was not looked up');
      network.prefixLists.items['pl-1'] = { id: 'pl-1', cidrs: [...cidrBlocks] };
      network.securityGroups.items['sg-1'].ingress = [
        ...cidrBlocks.map(buildCidrPeer),
        { kind: 'prefix-list', id: 'pl-1' },
      ].flatMap(buildSshRules);
      network.acls.items['acl-1'].outbound = cidrBlocks.map((cidrBlock, index) =>
        buildAclAllowRule(cidrBlock, { from: index, to: 65535 }, index + 1),
      );
      network.routeTables.items['rtb-1'].routes.push(
        ...cidrBlocks.map((cidrBlock) => buildModelRoute(cidrBlock, 'nat-gateway', 'nat-1')),
      );
    });
    assert.equal(diagnose(evidence).verdict, 'unknown');
  };
  return { name: `${count} of each`, run };
}

const job: Job = async function* () {
  // This job runs in the harness's process, so its memory cannot be measured separately.
  yield {
    title: 'ten times the security group rules, ACL rules, routes and prefix list entries',
    baseline: createRulesCandidate(1000),
    candidates: [{ ...createRulesCandidate(10_000), goals: { ratio: GROWTH_GOAL } }],
    maxRounds: 5,
  };
};

export default job;
