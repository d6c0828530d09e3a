import { expect, test } from 'vitest';
import { diagnose } from '../../../../src/rules/index.ts';
import { buildModelRoute, buildTwoVpcEvidence, createPeeringMutator } from '../../../support/two-vpc-evidence.ts';

test('notes a connection that uses the transit gateway and returns through a peering connection', () => {
  const evidence = buildTwoVpcEvidence(createPeeringMutator('pcx-1', 1, 2), ({ to }) => {
    to.rtb.routes.push(buildModelRoute('10.2.0.0/16', 'peering', 'pcx-1'));
  });
  expect(diagnose(evidence)).toMatchObject({
    verdict: 'ok',
    findings: [{ code: 'route-asymmetric', severity: 'note', resource: 'pcx-1' }],
  });
});

test('reports a pending attachment once, although both directions use it', () => {
  const { findings } = diagnose(buildTwoVpcEvidence(({ to }) => (to.attachment.state = 'pending')));
  expect(findings).toMatchObject([{ code: 'transit-attachment-down', resource: 'tgw-attach-1' }]);
});
