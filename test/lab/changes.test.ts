import { expect, test } from 'vitest';
import { formatChangeCommands } from '../../src/engine/fix/commands.ts';
import { buildTerraformSnippet } from '../../src/engine/fix/terraform.ts';
import { createRuleContext } from '../../src/engine/rule-context.ts';
import { NEW_INTERNET_GATEWAY, type NetworkChange } from '../../src/model/change.ts';
import type { RuleStyle } from '../../src/model/iac.ts';
import { buildHealthyEvidence, NOW } from '../support/evidence.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { runLabCommand, tryLabCommand } from './support/lab.ts';

const ports = { from: 22, to: 22 };
const [IPV4, IPV6] = ['203.0.113.7/32', '2001:db8::7/128'];
const BASE_ROUTE = { kind: 'add-route', routeTableId: 'rtb-1' } as const;
const BASE_SECURITY_GROUP_RULE = { kind: 'add-group-rule', securityGroupId: 'sg-1', ports } as const;
const BASE_ACL_RULE = { kind: 'add-acl-rule', aclId: 'acl-1', ports } as const;
const TRANSIT_IDS = { transitTableId: 'tgw-rtb-1', attachmentId: 'tgw-attach-1' };

const RULE_CHANGES: NetworkChange[] = [
  { ...BASE_ROUTE, cidr: IPV6, target: { kind: 'internet-gateway', id: 'igw-1' } },
  { ...BASE_ROUTE, cidr: IPV4, target: { kind: 'transit-gateway', id: 'tgw-1' } },
  { ...BASE_ROUTE, kind: 'replace-route', cidr: '10.2.0.0/16', target: { kind: 'peering', id: 'pcx-1' } },
  { ...BASE_ACL_RULE, egress: false, number: 1, cidr: IPV4 },
  { ...BASE_ACL_RULE, egress: true, number: 32766, cidr: IPV6 },
  { ...BASE_SECURITY_GROUP_RULE, egress: false, peer: { kind: 'cidr', cidr: IPV4 } },
  { ...BASE_SECURITY_GROUP_RULE, egress: false, peer: { kind: 'cidr', cidr: IPV6 } },
  { ...BASE_SECURITY_GROUP_RULE, egress: true, peer: { kind: 'group', id: 'sg-2' } },
];
const OTHER_CHANGES: NetworkChange[] = [
  { kind: 'start-instance', instanceId: 'i-1' },
  { kind: 'add-elastic-ip', interfaceId: 'eni-1' },
  { kind: 'attach-internet-gateway', gatewayId: 'igw-1', vpcId: 'vpc-1' },
  { kind: 'exclude-from-public-access-block', subnetId: 'subnet-1', mode: 'allow-egress' },
  { kind: 'renumber-acl-rule', aclId: 'acl-1', egress: false, from: 100, to: 101 },
  { kind: 'accept-peering', peeringId: 'pcx-1' },
  { kind: 'add-transit-route', ...TRANSIT_IDS, cidr: IPV6 },
  { kind: 'replace-transit-route', ...TRANSIT_IDS, cidr: IPV4 },
  { kind: 'associate-transit-table', ...TRANSIT_IDS },
];
const NEW_GATEWAY_CHANGES: NetworkChange[] = [
  { kind: 'create-internet-gateway', vpcId: 'vpc-1' },
  { ...BASE_ROUTE, cidr: '192.0.2.0/24', target: { kind: 'internet-gateway', id: NEW_INTERNET_GATEWAY } },
];

const { network, targets } = buildHealthyEvidence();
const target = targets[0]!;

test('the AWS CLI accepts the commands and undo commands for every network change', async () => {
  const subnetChange: NetworkChange = {
    kind: 'add-attachment-subnet',
    attachmentId: 'tgw-attach-1',
    subnetId: 'subnet-1',
    retainedIds: [],
  };
  const commands = [
    ...RULE_CHANGES,
    ...OTHER_CHANGES,
    ...NEW_GATEWAY_CHANGES,
    subnetChange,
    { ...BASE_ROUTE, kind: 'replace-route', cidr: '0.0.0.0/0', target: { kind: 'nat-gateway', id: 'nat-1' } } as const,
  ].flatMap((change) =>
    Object.values(
      formatChangeCommands([change], createRuleContext(network, target, NOW), target.scope!, network),
    ).flat(),
  );
  // With this option the CLI checks the arguments against the API's model, and sends nothing.
  const validatingWrapper = 'aws() { command aws "$@" --generate-cli-skeleton output || exit 1; }';
  await runLabCommand('bash', ['-e', '-c', [validatingWrapper, ...commands].join('\n')]);
  const invalidFlagRun = await tryLabCommand('bash', [
    '-c',
    `${validatingWrapper}\n${commands[0]!.replace('--gateway-id', '--igw')}`,
  ]);
  expect(invalidFlagRun.status).toBe(1);
}, 240_000);

test('the AWS provider accepts the Terraform for every network change, in every rule style', async () => {
  const RESOURCE_TYPES_BY_ID = { 'rtb-1': 'aws_route_table', 'acl-1': 'aws_network_acl', 'sg-1': 'aws_security_group' };
  const buildSnippet = (changes: NetworkChange[], ruleStyle?: RuleStyle) => {
    const declarations = Object.entries(RESOURCE_TYPES_BY_ID).map(([id, type]) => {
      return [
        id,
        { type, ruleStyle, module: '', idExpression: `${type}.existing.id`, location: { file: 'main.tf', line: 1 } },
      ];
    });
    const terraform = ruleStyle && { declarations: Object.fromEntries(declarations) };
    return buildTerraformSnippet(changes, createRuleContext(network, target, NOW, terraform)).text;
  };
  const inlineSnippets = RULE_CHANGES.map((change) => buildSnippet([change], 'inline'));
  const parentResources = Object.values(RESOURCE_TYPES_BY_ID).map((type) => {
    const blocks = inlineSnippets.filter((text) => text.includes(`${type}.existing`));
    return `resource "${type}" "existing" {\nvpc_id = "vpc-1"\n${blocks.join('\n')}\n}`;
  });
  const legacyRuleSnippets = RULE_CHANGES.filter(({ kind }) => kind === 'add-group-rule').map((change) =>
    buildSnippet([change], 'aws_security_group_rule'),
  );
  const standaloneSnippets = [...RULE_CHANGES, ...OTHER_CHANGES].map((change) => buildSnippet([change]));
  const cwd = createDirectoryWithFiles({
    'main.tf': [
      ...parentResources,
      ...legacyRuleSnippets,
      ...standaloneSnippets,
      buildSnippet(NEW_GATEWAY_CHANGES),
    ].join('\n'),
  });
  const options = { cwd, env: { CHECKPOINT_DISABLE: '1' } };
  await runLabCommand('terraform', ['init', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`], options);
  const { stdout } = await tryLabCommand('terraform', ['validate', '-json'], options);
  expect(JSON.parse(stdout)).toMatchObject({ valid: true, diagnostics: [] });
  expect(parentResources.join().match(/^(route|ingress|egress) \{/gm)).toHaveLength(RULE_CHANGES.length);
}, 240_000);
