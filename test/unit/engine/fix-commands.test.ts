import { split } from 'shlex';
import { expect, test } from 'vitest';
import { formatChangeCommands } from '../../../src/engine/fix/commands.ts';
import { createRuleContext } from '../../../src/engine/rule-context.ts';
import type { NetworkChange } from '../../../src/model/change.ts';
import { createMissingFact } from '../../../src/model/fact.ts';
import type { MaskedReport } from '../../../src/model/masked-report.ts';
import { renderMarkdown } from '../../../src/reporters/markdown.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { ALL_PORTS, buildHealthyEvidence, NOW } from '../../support/evidence.ts';

const APPLY_COMMAND = 'sshwhy fix --source 203.0.113.7 --region eu-west-1 -i deploy.pem i-1';
const DENY_RULE = { number: 1, action: 'deny', protocol: 'all', ports: ALL_PORTS, cidr: '0.0.0.0/0' };

const diagnoseWith = (mutate: (network: any, target: any) => unknown) =>
  diagnose(buildHealthyEvidence(mutate)) as MaskedReport;
const diagnoseBlockedPort = (mutate: (network: any, target: any) => unknown = () => {}) =>
  diagnoseWith((network, target) => {
    network.securityGroups.items['sg-1'].ingress = [];
    mutate(network, target);
  });
const listOperations = (lines: string[] = []) => lines.map((line) => line.match(/(?<=aws ec2 )\S+/g)!.join(' && '));

test('a new rule has a description, an undo command and an apply command', () => {
  const { commands, undoCommands, applyCommand } = diagnoseBlockedPort().findings[0]!.fix!;
  const permission = 'IpProtocol=tcp,FromPort=22,ToPort=22,IpRanges=[{CidrIp=203.0.113.7/32';
  expect(split(commands[0]!)).toContain(`${permission},Description="sshwhy: added by me"}]`);
  expect(undoCommands).toEqual([
    `aws ec2 revoke-security-group-ingress --group-id sg-1 --ip-permissions '${permission}}]' --region eu-west-1`,
  ]);
  expect(applyCommand).toBe(APPLY_COMMAND);
});

test.for<[string, (network: any) => unknown]>([
  ['a network ACL needs renumbering', (network) => network.acls.items['acl-1'].inbound.push(DENY_RULE)],
  ['the network ACL is unknown', (network) => (network.acls.items['acl-1'] = createMissingFact('it was not read'))],
])('there is no apply command if %s, because `sshwhy fix` would change nothing', ([, mutate]) => {
  const finding = diagnoseBlockedPort(mutate).findings.find(({ code }) => code === 'security-group-blocks')!;
  expect([finding.fix!.commands.length, finding.fix!.applyCommand]).toEqual([1, undefined]);
});

test('the description names no user if the evidence has none', () => {
  const { findings } = diagnoseBlockedPort((_, target) => (target.localUser = ''));
  expect(findings[0]!.fix!.commands[0]).toContain('Description="Suggested by sshwhy"');
});

test('text ends with the apply command, and Markdown lists it after the undo command', () => {
  const report = diagnoseBlockedPort();
  const text = renderText(report, { color: false });
  expect(text).toMatch(/To undo:\n +aws ec2 revoke-security-group-ingress /);
  expect(text.split('\n').filter((line) => line.includes('sshwhy fix'))).toEqual([text.split('\n').at(-2)]);
  expect(text.endsWith(`\nNext: ${APPLY_COMMAND}\n`)).toBe(true);
  expect(renderMarkdown(report, {} as never)).toMatch(/To undo:\n\n```sh\naws ec2 revoke-.*```sh\nsshwhy fix /s);
});

test('the apply command is shown under its fix if it leaves another error', () => {
  const report = diagnoseBlockedPort((network) => (network.instances.items['i-1'].state = 'stopped'));
  expect(renderText(report, { color: false })).toMatch(/apply the fix:\n +sshwhy fix .*Next: apply the 2 fixes/s);
});

test('undo restores a public rule, with its description, only after the public IP is removed', () => {
  const { findings } = diagnoseWith((network) => {
    network.interfaces.items['eni-1'].addresses[0].public = null;
    Object.assign(network.securityGroups.items['sg-1'].ingress[0], {
      peer: { kind: 'cidr', cidr: '0.0.0.0/0' },
      description: 'ssh, [old]',
    });
  });
  const { undoCommands } = findings[0]!.fix!;
  expect(listOperations(undoCommands)).toEqual([
    expect.stringMatching(/^disassociate-address && release-address && authorize-security-group-ingress && revoke-/),
  ]);
  expect(undoCommands![0]).toContain('{CidrIp=0.0.0.0/0,Description="ssh, [old]"}');
});

test('undo frees a rule number before it moves the renumbered rule back', () => {
  const { findings } = diagnoseWith((network) =>
    network.acls.items['acl-1'].inbound.push({
      number: 1,
      action: 'deny',
      protocol: 'all',
      ports: ALL_PORTS,
      cidr: '0.0.0.0/0',
    }),
  );
  const steps = findings[0]!.fix!.undoCommands!.join().matchAll(/(\w+)-network-acl-entry .*?--rule-number (\d+)/g);
  expect([...steps].map(([, verb, number]) => `${verb} ${number}`)).toEqual(['delete 1', 'create 1', 'delete 2']);
});

test('a replaced route is restored, and a fix with an irreversible change has no undo commands', () => {
  const { network, targets } = buildHealthyEvidence();
  const formatUndo = (...changes: NetworkChange[]) =>
    formatChangeCommands(changes, createRuleContext(network, targets[0]!, NOW), targets[0]!.scope!, network)
      .undoCommands;
  const replacement: NetworkChange = {
    kind: 'replace-route',
    routeTableId: 'rtb-1',
    cidr: '0.0.0.0/0',
    target: { kind: 'peering', id: 'pcx-1' },
  };
  expect(formatUndo(replacement)).toEqual([expect.stringMatching(/replace-route .*--gateway-id igw-1 /)]);
  expect(formatUndo({ kind: 'accept-peering', peeringId: 'pcx-1' }, replacement)).toBeUndefined();
  network.routeTables.items['rtb-1']!.routes[1]!.state = 'blackhole';
  expect(formatUndo(replacement)).toBeUndefined();
});
