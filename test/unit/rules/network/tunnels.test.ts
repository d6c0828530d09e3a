import { describe, expect, test } from 'vitest';
import { createMissingFact } from '../../../../src/model/fact.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import {
  addConnectEndpoint,
  addJumpHost,
  buildSshIngressRule,
  type EvidenceMutator,
  ONLINE_SSM_AGENT,
  removePublicIp,
} from '../../../support/access-paths.ts';
import { buildHealthyEvidence, CALLER, NOW } from '../../../support/evidence.ts';

const runDiagnosis = (...mutators: EvidenceMutator[]) =>
  diagnose(
    buildHealthyEvidence((network, target) =>
      [removePublicIp, ...mutators].forEach((mutate) => void mutate(network, target)),
    ),
  );
const listProblems = (...mutators: EvidenceMutator[]) =>
  runDiagnosis(...mutators).findings.filter(({ severity }) => severity !== 'note');
const listCodes = (...mutators: EvidenceMutator[]) => listProblems(...mutators).map(({ code }) => code);
const findAlternativePath = (...mutators: EvidenceMutator[]) =>
  runDiagnosis(...mutators).findings.find(({ code }) => code === 'other-way-open');

const useTunnel =
  (tunnelType: 'eice' | 'ssm'): EvidenceMutator =>
  (_, target) =>
    Object.assign(target, { tunnelType });
const updateEndpoint =
  (fields: object): EvidenceMutator =>
  (network) =>
    Object.assign(network.connectEndpoints.items['eice-1']!, fields);
const updateInstance =
  (fields: object): EvidenceMutator =>
  (network) =>
    Object.assign(network.instances.items['i-1']!, fields);
const allowOnly =
  (peer: string): EvidenceMutator =>
  (network) =>
    Object.assign(network.securityGroups.items['sg-1']!, { ingress: [buildSshIngressRule(peer)] });
const removeSource: EvidenceMutator = (_, target) => Object.assign(target, { source: createMissingFact('offline') });
const DENIED = { missing: 'it was denied', iamAction: 'some:Action' };

describe('through an Instance Connect Endpoint', () => {
  const endpointMutators = [addConnectEndpoint, useTunnel('eice')];

  test.each([
    { preservesClientIp: false, peer: 'sg-2', expectedVerdict: 'ok' },
    { preservesClientIp: true, peer: 'sg-2', expectedVerdict: 'ok' },
    { preservesClientIp: false, peer: '10.0.2.0/24', expectedVerdict: 'ok' },
    { preservesClientIp: true, peer: '10.0.2.0/24', expectedVerdict: 'fail' },
    { preservesClientIp: false, peer: `${CALLER}/32`, expectedVerdict: 'fail' },
    { preservesClientIp: true, peer: `${CALLER}/32`, expectedVerdict: 'ok' },
    { preservesClientIp: false, peer: '10.0.2.9/32', expectedVerdict: 'unknown' },
    { preservesClientIp: createMissingFact('not given'), peer: 'sg-2', expectedVerdict: 'ok' },
    { preservesClientIp: createMissingFact('not given'), peer: `${CALLER}/32`, expectedVerdict: 'unknown' },
  ])(
    'is $expectedVerdict with preservesClientIp $preservesClientIp and a rule for $peer',
    ({ preservesClientIp, peer, expectedVerdict }) => {
      expect(runDiagnosis(...endpointMutators, updateEndpoint({ preservesClientIp }), allowOnly(peer)).verdict).toBe(
        expectedVerdict,
      );
    },
  );

  test("matches a /32 rule against the endpoint's private IP", () => {
    expect(listCodes(...endpointMutators, updateEndpoint({ privateIp: '10.0.2.9' }), allowOnly('10.0.2.9/32'))).toEqual(
      [],
    );
  });

  test('needs the preserved client IP only for a CIDR rule', () => {
    const preservingMutators = [...endpointMutators, updateEndpoint({ preservesClientIp: true }), removeSource];
    expect(runDiagnosis(...preservingMutators).verdict).toBe('ok');
    expect(runDiagnosis(...preservingMutators, allowOnly(`${CALLER}/32`)).verdict).toBe('unknown');
  });

  test('needs no internet route for return traffic to a preserved client IP', () => {
    const routeToNat: EvidenceMutator = (network) =>
      Object.assign(network.routeTables.items['rtb-1']!.routes[1]!, { target: { kind: 'nat-gateway', id: 'nat-1' } });
    const removeDefaultRoute: EvidenceMutator = (network) => network.routeTables.items['rtb-1']!.routes.pop();
    const routeToAppliance: EvidenceMutator = (network) =>
      network.routeTables.items['rtb-1']!.routes.push({
        destination: { kind: 'cidr', cidr: '203.0.113.0/24' },
        target: { kind: 'appliance', id: 'eni-9' },
        state: 'active',
      });
    for (const mutateRoutes of [routeToNat, removeDefaultRoute, routeToAppliance])
      expect(listCodes(...endpointMutators, updateEndpoint({ preservesClientIp: true }), mutateRoutes)).toEqual([]);
  });

  test('reports every blocker, each with a verified fix', () => {
    const problems = listProblems(...endpointMutators, allowOnly('192.0.2.0/24'), (network) => {
      network.securityGroups.items['sg-2']!.egress = [];
      network.acls.items['acl-1']!.outbound = [];
    });
    expect(problems.map(({ code }) => code).sort()).toEqual([
      'nacl-blocks-return',
      'security-group-blocks',
      'security-group-blocks-egress',
    ]);
    expect(problems.map(({ fix }) => fix?.verified)).toEqual([true, true, true]);
    expect(problems.find(({ layer }) => layer === 'nacl')?.message).toContain('1024-65535');
  });

  test('requires a ready endpoint in the VPC', () => {
    expect(listCodes(useTunnel('eice'))).toEqual(['no-connect-endpoint']);
    expect(listCodes(...endpointMutators, updateEndpoint({ vpcId: 'vpc-2' }))).toEqual(['no-connect-endpoint']);
    expect(listCodes(...endpointMutators, updateEndpoint({ state: 'create-failed' }))).toEqual([
      'connect-endpoint-not-ready',
    ]);
    expect(listCodes(...endpointMutators, updateEndpoint({ state: 'update-failed' }))).toEqual([]);
  });

  test('allows only ports 22 and 3389', () => {
    const setPort =
      (value: number): EvidenceMutator =>
      (_, target) =>
        Object.assign(target, { port: { value, origin: { kind: 'flag', name: '-p' } } });
    expect(listCodes(...endpointMutators, setPort(2222))).toEqual(['connect-endpoint-port']);
    expect(listCodes(...endpointMutators, setPort(3389))).toEqual(['security-group-blocks']);
  });

  test('is unknown when listing endpoints is denied', () => {
    const report = runDiagnosis(useTunnel('eice'), (network) =>
      Object.assign(network.connectEndpoints, { missingReason: DENIED }),
    );
    expect(report.verdict).toBe('unknown');
    expect(report.findings[0]?.message).toContain('some:Action');
  });
});

describe('through Systems Manager', () => {
  const buildAgentMutators = (systemsManager: unknown, overrides = {}) => [
    useTunnel('ssm'),
    updateInstance({ systemsManager, ...overrides }),
  ];

  test.each([
    { agentStatus: ONLINE_SSM_AGENT, expectedCodes: [] },
    { agentStatus: { ...ONLINE_SSM_AGENT, version: '2.3.1000.0' }, expectedCodes: [] },
    { agentStatus: { ...ONLINE_SSM_AGENT, version: '2.3.672.0' }, expectedCodes: [] },
    { agentStatus: { ...ONLINE_SSM_AGENT, version: '2.3.68.0' }, expectedCodes: ['ssm-agent-too-old'] },
    {
      agentStatus: { ...ONLINE_SSM_AGENT, pingStatus: 'ConnectionLost', lastPingAt: NOW - 9e6 },
      expectedCodes: ['ssm-agent-offline'],
    },
    { agentStatus: null, expectedCodes: ['ssm-agent-offline'] },
    { agentStatus: DENIED, expectedCodes: ['way-unknown'] },
    { agentStatus: undefined, expectedCodes: ['way-unknown'] },
  ])('reports $expectedCodes for agent $agentStatus, regardless of inbound rules', ({ agentStatus, expectedCodes }) => {
    expect(listCodes(...buildAgentMutators(agentStatus), allowOnly('192.0.2.0/24'))).toEqual(expectedCodes);
  });

  test('lists only the causes that the evidence shows', () => {
    expect(listProblems(...buildAgentMutators(null, { hasInstanceProfile: false }))[0]?.message).toMatch(
      /no instance profile.*port 443/,
    );
    const addPublicIp: EvidenceMutator = (network) =>
      Object.assign(network.interfaces.items['eni-1']!.addresses[0]!, { public: { ip: '198.51.100.24' } });
    expect(listProblems(...buildAgentMutators(null, { hasInstanceProfile: true }), addPublicIp)[0]?.message).toContain(
      'The AWS configuration shows no cause',
    );
  });

  test('omits the offline agent of a stopped instance', () => {
    expect(listCodes(...buildAgentMutators(null, { state: 'stopped' }))).toEqual(['instance-stopped']);
  });
});

describe('an alternative path', () => {
  const getAlternativeCommand = (...mutators: EvidenceMutator[]) => findAlternativePath(...mutators)?.fix?.commands[0];

  test('is suggested without changing the verdict', () => {
    expect(runDiagnosis(addConnectEndpoint).verdict).toBe('fail');
    expect(getAlternativeCommand(addConnectEndpoint)).toMatch(
      /open-tunnel .*eice-1 --region eu-west-1' -i deploy.pem ubuntu@i-1$/,
    );
    expect(getAlternativeCommand(updateInstance({ systemsManager: ONLINE_SSM_AGENT }))).toContain('ssm start-session');
    expect(
      findAlternativePath(addConnectEndpoint, updateInstance({ systemsManager: ONLINE_SSM_AGENT }))?.message,
    ).toContain('also allows SSH through Sys');
  });

  test('passes the key to a jump host that has the same key pair', () => {
    expect(getAlternativeCommand(addJumpHost)).toBe(
      "ssh -o 'ProxyCommand=ssh -W %h:%p -i deploy.pem ubuntu@198.51.100.9' -i deploy.pem ubuntu@10.0.1.10",
    );
    expect(getAlternativeCommand(addJumpHost, updateInstance({ keyName: 'other' }))).toContain(
      '-J ubuntu@198.51.100.9 ',
    );
  });

  test('is suggested over IPv6 when any source is allowed', () => {
    const enableIpv6: EvidenceMutator = (network) => {
      network.interfaces.items['eni-1']!.ipv6Addresses = ['2600:1f18::10'];
      const { inbound, outbound } = network.acls.items['acl-1']!;
      for (const rules of [inbound, outbound]) rules.push({ ...rules[0]!, number: 101, cidr: '::/0' });
      const { routes } = network.routeTables.items['rtb-1']!;
      routes.push({ ...routes[1]!, destination: { kind: 'cidr', cidr: '::/0' } });
    };
    expect(getAlternativeCommand(enableIpv6, allowOnly('::/0'))).toBe('ssh -i deploy.pem ubuntu@2600:1f18::10');
    expect(findAlternativePath(enableIpv6, allowOnly('2600:1::/32'))).toBeUndefined();
  });

  test.each<{ name: string; mutators: EvidenceMutator[] }>([
    { name: 'none exists', mutators: [] },
    { name: 'the instance does not allow the endpoint', mutators: [addConnectEndpoint, allowOnly('192.0.2.0/24')] },
    { name: 'the instance does not allow the jump host', mutators: [addJumpHost, allowOnly('192.0.2.0/24')] },
    { name: "the caller's access to the jump host is unknown", mutators: [addJumpHost, removeSource] },
    {
      name: "the endpoint's security groups were not read",
      mutators: [addConnectEndpoint, updateEndpoint({ securityGroupIds: DENIED })],
    },
    {
      name: 'the agent is offline',
      mutators: [updateInstance({ systemsManager: { ...ONLINE_SSM_AGENT, pingStatus: 'Inactive' } })],
    },
    { name: 'the instance is stopped', mutators: [addConnectEndpoint, updateInstance({ state: 'stopped' })] },
  ])('is not suggested when $name', ({ mutators }) => {
    expect(findAlternativePath(...mutators)).toBeUndefined();
    expect(runDiagnosis(...mutators).verdict).toBe('fail');
  });

  test('is not suggested when the direct path is open', () => {
    const report = diagnose(
      buildHealthyEvidence((network) => updateInstance({ systemsManager: ONLINE_SSM_AGENT })(network, null as never)),
    );
    expect(report.findings.map(({ code }) => code)).not.toContain('other-way-open');
  });
});
