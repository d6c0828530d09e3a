import { expect, test } from 'vitest';
import type { Target } from '../../../../src/model/evidence.ts';
import type { ConnectionAttempt, LocalRoute } from '../../../../src/model/probe.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import {
  buildDeniedAttempt,
  buildFailedAttempt,
  buildProbe,
  buildSuccessfulAttempt,
} from '../../../support/attempts.ts';
import { buildHealthyEvidence } from '../../../support/evidence.ts';

const BRIDGE_ROUTE: LocalRoute = {
  address: '172.17.0.9',
  kind: 'bridge',
  device: 'docker0',
  cidr: '172.17.0.0/16',
  isOnLink: true,
};
const VPN_ROUTE: LocalRoute = { address: '172.17.0.9', kind: 'vpn', device: 'utun3', isOnLink: false };
const NO_INSTANCE = { instanceId: null, destination: null };
const CAPTURED_FINDINGS = ['error local-route-captures'];

const CASES: { name: string; attempt: ConnectionAttempt; overrides: Partial<Target>; expectedFindings: string[] }[] = [
  {
    name: 'a bridge route, host unreachable',
    attempt: buildFailedAttempt('tcp', 'unreachable'),
    overrides: { localRoute: BRIDGE_ROUTE },
    expectedFindings: CAPTURED_FINDINGS,
  },
  {
    name: 'a bridge route, timeout',
    attempt: buildFailedAttempt('tcp', 'timeout'),
    overrides: { localRoute: BRIDGE_ROUTE },
    expectedFindings: CAPTURED_FINDINGS,
  },
  {
    name: "a bridge route to an instance's IP, refused",
    attempt: buildFailedAttempt('tcp', 'refused'),
    overrides: { localRoute: BRIDGE_ROUTE },
    expectedFindings: CAPTURED_FINDINGS,
  },
  {
    name: 'a bridge route to a container, refused',
    attempt: buildFailedAttempt('tcp', 'refused'),
    overrides: { localRoute: BRIDGE_ROUTE, ...NO_INSTANCE },
    expectedFindings: [],
  },
  {
    name: 'a bridge route through a gateway, timeout',
    attempt: buildFailedAttempt('tcp', 'timeout'),
    overrides: { localRoute: { ...BRIDGE_ROUTE, isOnLink: false } },
    expectedFindings: [],
  },
  {
    name: 'a bridge route, login denied',
    attempt: buildDeniedAttempt('ubuntu'),
    overrides: { localRoute: BRIDGE_ROUTE },
    expectedFindings: [],
  },
  {
    name: 'a VPN route, timeout',
    attempt: buildFailedAttempt('tcp', 'timeout'),
    overrides: { localRoute: VPN_ROUTE },
    expectedFindings: ['warning vpn-takes-address'],
  },
  {
    name: 'a VPN route, refused',
    attempt: buildFailedAttempt('tcp', 'refused'),
    overrides: { localRoute: VPN_ROUTE },
    expectedFindings: [],
  },
  {
    name: 'a VPN route, connected',
    attempt: buildSuccessfulAttempt(),
    overrides: { localRoute: VPN_ROUTE },
    expectedFindings: [],
  },
  {
    name: 'no known route, timeout',
    attempt: buildFailedAttempt('tcp', 'timeout'),
    overrides: {},
    expectedFindings: [],
  },
  {
    name: 'ssh_config cannot be read',
    attempt: buildSuccessfulAttempt(),
    overrides: { unreadSshConfig: '~/.ssh/config' },
    expectedFindings: ['note ssh-config-unread'],
  },
];

test.for(CASES)('$name', ({ attempt, overrides, expectedFindings }) => {
  const evidence = buildHealthyEvidence((_, target) =>
    Object.assign(target, overrides, { probe: buildProbe(attempt) }),
  );
  const localFindings = diagnose(evidence).findings.filter(({ layer }) => layer === 'local');
  expect(localFindings.map(({ severity, code }) => `${severity} ${code}`)).toEqual(expectedFindings);
});

test('lists a VPN route to the public IP as the first cause of a timeout', () => {
  const overrides = {
    localRoute: { ...VPN_ROUTE, address: '198.51.100.24' },
    probe: buildProbe(buildFailedAttempt('tcp', 'timeout')),
  };
  const { findings } = diagnose(buildHealthyEvidence((_, target) => Object.assign(target, overrides)));
  expect(findings[0]?.message).toMatch(/the VPN on utun3.*a firewall on the host/s);
});
