import { describe, expect, test } from 'vitest';
import type { Evidence } from '../../../../src/model/evidence.ts';
import { createMissingFact } from '../../../../src/model/fact.ts';
import type { Report } from '../../../../src/model/report.ts';
import { renderText } from '../../../../src/reporters/text.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { findDefaultRow, listStepRows } from '../../../../src/tui/diagnosis/steps.ts';
import {
  addConnectEndpoint,
  addJumpHost,
  buildSshIngressRule,
  type EvidenceMutator,
  ONLINE_SSM_AGENT,
  removePublicIp,
} from '../../../support/access-paths.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

const EXPOSING_TEXT = /Elastic IP|allocate-address|aws_eip|create-route|replace-route|aws_route|authorize-security/;

function buildEvidence(...mutators: EvidenceMutator[]): Evidence {
  return buildHealthyEvidence((network, target) => {
    for (const mutate of [removePublicIp, ...mutators]) mutate(network, target);
  });
}
const runDiagnosis = (...mutators: EvidenceMutator[]) => diagnose(buildEvidence(...mutators));
const listFixes = ({ findings }: Report) => findings.flatMap(({ fix }) => fix ?? []);

/** Moves the instance to a route table of its own, so that a jump host keeps the public one. */
const usePrivateSubnet: EvidenceMutator = ({ routeTables, subnets }) => {
  const table = structuredClone(routeTables.items['rtb-1']!);
  table.routes[1]!.target = { kind: 'nat-gateway', id: 'nat-1' };
  routeTables.items['rtb-2'] = { ...table, id: 'rtb-2' };
  subnets.items['subnet-1']!.routeTableId = 'rtb-2';
};
const allowOnly =
  (...sources: string[]): EvidenceMutator =>
  ({ securityGroups }) => {
    securityGroups.items['sg-1']!.ingress = sources.map(buildSshIngressRule);
  };
const addAgent: EvidenceMutator = ({ instances }) =>
  Object.assign(instances.items['i-1']!, { systemsManager: ONLINE_SSM_AGENT });
const BEHIND_JUMP_HOST = [addJumpHost, usePrivateSubnet, allowOnly('sg-2')];

describe('an instance that is private by design', () => {
  test.each([
    { name: 'a jump host', mutators: BEHIND_JUMP_HOST, expected: 'ubuntu@198.51.100.9' },
    { name: 'an endpoint', mutators: [addConnectEndpoint, allowOnly('sg-2')], expected: 'open-tunnel' },
    { name: 'Session Manager', mutators: [addAgent, allowOnly()], expected: 'start-session' },
    { name: 'a new endpoint', mutators: [usePrivateSubnet], expected: 'create-instance-connect-endpoint' },
    {
      name: 'a blocked endpoint',
      mutators: [addConnectEndpoint, allowOnly('10.9.0.0/16')],
      expected: 'i-1 --via eice',
    },
    {
      name: 'a jump host that blocks the caller',
      mutators: [
        ...BEHIND_JUMP_HOST,
        ({ securityGroups }) => securityGroups.items['sg-2']!.ingress.pop(),
      ] as EvidenceMutator[],
      expected: 'sshwhy i-1 -J 198.51.100.9',
    },
  ])('has one fix: $name', ({ mutators, expected }) => {
    const report = runDiagnosis(...mutators);
    expect(report.verdict).toBe('fail');
    expect(report.summary).toMatch(/^i-1 is private by design\./);
    expect(report.summary).not.toContain('blocker');
    expect(listFixes(report)).toEqual([report.findings[0]!.fix]);
    expect(report.findings[0]!.fix!.commands).toEqual([expect.stringContaining(expected)]);
    expect(JSON.stringify(report.findings)).not.toMatch(EXPOSING_TEXT);
  });

  test('keeps the code and severity of every blocker', () => {
    const errors = runDiagnosis(...BEHIND_JUMP_HOST).findings.filter(({ severity }) => severity === 'error');
    expect(errors.map(({ code, byDesign }) => [code, byDesign])).toEqual([
      ['no-public-address', true],
      ['route-via-nat', true],
      ['security-group-blocks', true],
    ]);
  });

  test('leads the text report and the TUI to the jump host', () => {
    const report = runDiagnosis(...BEHIND_JUMP_HOST);
    expect(renderText(report, { color: false })).toMatch(/^Next: sshwhy connect --source 203.0.113.7 .*i-\w+$/m);
    expect(findDefaultRow(listStepRows(report), report)!.findings[0]!.fix!.commands[0]).toMatch(/^ssh /);
  });

  test('creates no endpoint when the existing ones could not be read', () => {
    const report = runDiagnosis(usePrivateSubnet, ({ connectEndpoints }) => {
      connectEndpoints.missingReason = createMissingFact('denied');
    });
    expect(listFixes(report)).toEqual([expect.objectContaining({ commands: [], verified: false })]);
  });

  test('is started, but gets no gateway route, when it is stopped', () => {
    const report = runDiagnosis(usePrivateSubnet, ({ instances }) => (instances.items['i-1']!.state = 'stopped'));
    expect(listFixes(report)[0]!.commands[0]).toContain('start-instances');
    expect(JSON.stringify(listFixes(report))).not.toMatch(EXPOSING_TEXT);
  });

  test('gets no gateway route for its IPv6 address', () => {
    const report = runDiagnosis(...BEHIND_JUMP_HOST, ({ interfaces }, target) => {
      interfaces.items['eni-1']!.ipv6Addresses = ['2600:1f18::10'];
      target.destination!.kind = 'ipv6';
      target.source = { value: { kind: 'cidr', cidr: '2600:1::7/128' }, origin: { kind: 'flag', name: '--source' } };
    });
    expect(report.summary).toContain('private by design');
    expect(JSON.stringify(report.findings)).not.toMatch(EXPOSING_TEXT);
  });

  test.each([
    { name: 'the jump host that its rules reference', mutators: BEHIND_JUMP_HOST, expected: /^ssh .*198\.51\.100\.9/ },
    { name: 'the diagnosis that finds a tunnel', mutators: [usePrivateSubnet], expected: /^sshwhy i-1 --region/ },
  ])('gets $name in a scan', ({ mutators, expected }) => {
    const evidence = buildEvidence(...mutators, (_, target) => delete target.jumpCandidates);
    const report = diagnose({ ...evidence, fleet: { regions: [], skippedScopes: [] } });
    expect(listFixes(report).flatMap(({ commands }) => commands)).toEqual([expect.stringMatching(expected)]);
  });
});

test.each<{ name: string; mutators: EvidenceMutator[] }>([
  { name: 'a public subnet and a public source', mutators: [] },
  { name: 'a public source beside a private one', mutators: [allowOnly('10.0.0.0/8', '192.0.2.0/24')] },
  {
    name: 'a prefix list that could not be read',
    mutators: [
      allowOnly('10.0.0.0/8'),
      ({ securityGroups }) => (securityGroups.items['sg-1']!.ingress[0]!.peer = { kind: 'prefix-list', id: 'pl-1' }),
    ],
  },
  {
    name: 'a route table that could not be read',
    mutators: [({ subnets }) => (subnets.items['subnet-1']!.routeTableId = createMissingFact('denied'))],
  },
  {
    name: 'a public IP',
    mutators: [
      usePrivateSubnet,
      allowOnly('10.0.0.0/8'),
      ({ interfaces }) => (interfaces.items['eni-1']!.addresses[0]!.public = { ip: '198.51.100.24', isElastic: true }),
    ],
  },
])('an instance with $name is not private by design', ({ mutators }) => {
  const report = runDiagnosis(...mutators);
  expect(report.findings.filter(({ byDesign }) => byDesign)).toEqual([]);
  expect(JSON.stringify(listFixes(report))).toMatch(EXPOSING_TEXT);
});
