import { expect, test } from 'vitest';
import { renderText } from '../../../../src/reporters/text.ts';
import { diagnose } from '../../../../src/rules/index.ts';
import { formatStepDetail } from '../../../../src/tui/diagnosis/step-detail.tsx';
import { listStepRows } from '../../../../src/tui/diagnosis/steps.ts';
import { addJumpHost, buildSshIngressRule, removePublicIp } from '../../../support/access-paths.ts';
import { ALL_PORTS, buildHealthyEvidence } from '../../../support/evidence.ts';

test('a rule for IP protocol 22 is not described as a port', () => {
  const report = diagnose(
    buildHealthyEvidence(({ securityGroups }) => {
      Object.assign(securityGroups.items['sg-1']!.ingress[0]!, { protocol: '22', ports: ALL_PORTS });
    }),
  );
  expect(report.findings[0]!.message).toContain(
    'Only IP protocol 22 is open to you. Protocol number 22 is not TCP port 22.',
  );
  expect(renderText(report, { color: false })).toMatch(/> allow +IP protocol 22 /);
});

test('each end of a connection shows its own rules under its finding', () => {
  const report = diagnose(
    buildHealthyEvidence((network, target) => {
      addJumpHost(network, target);
      network.securityGroups.items['sg-1']!.ingress = [buildSshIngressRule('192.0.2.0/24')];
      network.securityGroups.items['sg-2']!.egress = [];
      target.source = { value: { kind: 'instance', instanceId: 'i-2' }, origin: { kind: 'flag', name: '--source' } };
      target.destination!.kind = 'private';
    }),
  );
  const stepRow = listStepRows(report).find(({ layer }) => layer === 'security-group')!;
  const detail = formatStepDetail(stepRow, undefined, 200, 100).map((line) => line.map(({ text }) => text).join(''));
  for (const text of [renderText(report, { color: false }), detail.join('\n')]) {
    expect(text.match(/error security-group-[\w-]+|sg-\d (in|out)bound/g)).toEqual([
      'error security-group-blocks-egress',
      'sg-2 outbound',
      'error security-group-blocks',
      'sg-1 inbound',
    ]);
  }
});

test.each([
  { zone: 'us-west-2-lax-1b', expected: 'us-west-2-lax-1' },
  { zone: 'ap-southeast-2-per-1a', expected: 'ap-southeast-2-per-1' },
  { zone: 'us-west-2a', expected: undefined },
  { zone: 'us-gov-west-1a', expected: undefined },
])('an Elastic IP for $zone is allocated in network border group $expected', ({ zone, expected }) => {
  const { findings } = diagnose(
    buildHealthyEvidence((network, target) => {
      removePublicIp(network, target);
      network.subnets.items['subnet-1']!.zone = zone;
    }),
  );
  const { commands, terraform } = findings[0]!.fix!;
  expect(commands[0]).toContain('allocate-address');
  expect(/--network-border-group (\S+)/.exec(commands[0]!)?.[1]).toBe(expected);
  expect(/network_border_group += "(.*)"/.exec(terraform!)?.[1]).toBe(expected);
});
