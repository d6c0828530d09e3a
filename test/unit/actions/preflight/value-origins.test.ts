import { describe, expect, test } from 'vitest';
import type { PreflightRequest } from '../../../../src/model/preflight.ts';
import { applyReportEdits } from '../../../support/apply-edits.ts';
import { buildIsolatedEnv } from '../../../support/cli.ts';
import {
  buildAdminGroup,
  buildFirewallModule,
  buildIngress,
  buildModuleCall,
  buildVariable,
  EDIT_CASES,
  FIREWALL,
  LIST_GROUP,
  MODULE_WEB,
  OTHER_CIDR,
  OTHER_INSTANCE,
  WEB,
} from '../../../support/origin-cases.ts';
import {
  buildInstance,
  buildProvisioner,
  buildResource,
  buildVariableRequest,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';

async function findFirstError(files: Record<string, string>, request: Partial<PreflightRequest> = {}) {
  const { findings } = await runPreflight('', request, files);
  return findings.find(({ severity }) => severity === 'error') ?? expect.fail('the report has no error');
}

const CIDRS_VARIABLE = buildVariable('cidrs', 'type = list(string)');

describe('the message of a finding', () => {
  const USER_INSTANCE = buildInstance('web', buildProvisioner().replace('"ubuntu"', 'local.user'));
  const USER_MAIN = `${buildVariable('user', 'default = "changeme"')}locals {\n  user = lower(var.user)\n}\n${USER_INSTANCE}`;
  test.for([
    { name: 'a default', expected: 'which has its default value (main.tf:2)' },
    { name: 'a variables file', files: { 'a.auto.tfvars': '\nuser = "bob"\n' }, expected: 'set at a.auto.tfvars:2' },
    { name: 'a flag', request: buildVariableRequest('user=bob'), expected: 'set by --var' },
    {
      name: 'the environment',
      request: { env: { ...buildIsolatedEnv(), TF_VAR_user: 'bob' } },
      expected: 'set by TF_VAR_user',
    },
  ])('names $name as the source of the user', async ({ files, request, expected }) => {
    const { message } = await findFirstError({ 'main.tf': USER_MAIN, ...files }, request);
    expect(message).toContain(`The value of user depends on var.user, ${expected}.`);
  });

  test('names the argument of the module call that the finding belongs to', async () => {
    const calls = buildModuleCall('prod', 'cidrs = ["0.0.0.0/0"]') + buildModuleCall('dev', `cidrs = [${OTHER_CIDR}]`);
    const { message } = await findFirstError({ 'main.tf': calls + MODULE_WEB, 'firewall/main.tf': FIREWALL });
    expect(message).toMatch(
      /\. The value of cidr_blocks depends on var.cidrs, set by the module argument at main.tf:9\.$/,
    );
  });

  test('names the variable of a condition that empties the list', async () => {
    const group = buildAdminGroup(buildIngress('cidr_blocks = var.enable_ssh ? ["0.0.0.0/0"] : []'));
    const { message } = await findFirstError({
      'main.tf': buildVariable('enable_ssh', 'default = false') + group + WEB,
    });
    expect(message).toContain('depends on var.enable_ssh');
  });

  test('names the variable of a blocked port', async () => {
    const instance = buildInstance('web', buildProvisioner(undefined, 'port = var.port'));
    const { message } = await findFirstError({ 'main.tf': buildVariable('port', 'default = 2222') + instance });
    expect(message).toContain('The value of port depends on var.port');
  });

  test.for([
    { name: 'an item', inline: '["true", var.command]' },
    { name: 'an interpolation', inline: '["sudo ${var.command}"]' },
    { name: 'a template variable', inline: '[templatefile("setup.sh", { command = var.command })]' },
    { name: 'the whole list', inline: 'var.command', value: '["true", "<installer> <package>"]' },
  ])('names the variable that supplies $name of a script', async ({ inline, value = '"<installer> <package>"' }) => {
    const instance = buildInstance(
      'web',
      buildProvisioner().replace('["true"]', () => inline),
    );
    const main = buildVariable('command', `default = ${value}`) + instance;
    const { message } = await findFirstError({ 'main.tf': main, 'setup.sh': 'cd /tmp\n${command}\n' });
    expect(message).toContain('The value of inline depends on var.command, which has its default value (main.tf:2).');
  });

  test('names no variable for a literal, or for an attribute of another resource', async () => {
    const vpc =
      buildVariable('cidr', 'default = "10.9.0.0/16"') + buildResource('aws_vpc.other', 'cidr_block = var.cidr');
    const group = buildAdminGroup(buildIngress(`cidr_blocks = [${OTHER_CIDR}, aws_vpc.other.cidr_block]`));
    const { message, fix } = await findFirstError({ 'main.tf': vpc + group + WEB });
    expect(`${message} ${fix?.summary}`).not.toContain('var.');
  });
});

describe('the fix for a blocked source', () => {
  test.for(EDIT_CASES)('edits $name, after which preflight passes', async ({ files, editedFile, expectedText }) => {
    const report = await runPreflight('', {}, files);
    const editedFiles = applyReportEdits(files, report);
    expect(report.findings[0]?.fix?.verified).toBe(true);
    expect(editedFiles[editedFile]).toContain(expectedText);
    expect({ ...editedFiles, [editedFile]: '' }).toEqual({ ...files, [editedFile]: '' });
    expect(summarizeReport(await runPreflight('', {}, editedFiles))).toEqual(['ok']);
  });

  test('names the flag that sets the list, and edits no file', async () => {
    const { fix } = await findFirstError(
      { 'main.tf': CIDRS_VARIABLE + LIST_GROUP },
      buildVariableRequest(`cidrs=[${OTHER_CIDR}]`),
    );
    expect(fix?.summary).toBe('Add "203.0.113.7/32" to var.cidrs in --var.');
    expect(fix?.edits).toBeUndefined();
  });

  test.for([
    {
      name: 'a sensitive list',
      variable: buildVariable('cidrs', 'sensitive = true'),
      line: `[${OTHER_CIDR}]`,
      secret: '198.51',
    },
    { name: 'a comment', variable: CIDRS_VARIABLE, line: `[${OTHER_CIDR}] # hunter2`, secret: 'hunter2' },
    {
      name: 'another string',
      variable: buildVariable('cidrs'),
      line: `{ list = [${OTHER_CIDR}], token = "hunter2" }`,
      member: '.list',
      secret: 'hunter2',
    },
  ])('does not show a line with $name', async ({ variable, line, member = '', secret }) => {
    const main = variable + LIST_GROUP.replace('var.cidrs', `var.cidrs${member}`);
    const finding = await findFirstError({ 'main.tf': main, 'terraform.tfvars': `cidrs = ${line}\n` });
    expect(finding.fix?.summary).toBe(`Add "203.0.113.7/32" to var.cidrs${member} at terraform.tfvars:1.`);
    expect(finding.fix?.edits).toBeUndefined();
    expect(JSON.stringify(finding)).not.toContain(secret);
  });

  test('omits an edit that masking would corrupt', async () => {
    const secret = buildVariable('office', 'sensitive = true\ndefault = "203.0.113.7/32"');
    const { fix } = await findFirstError({ 'main.tf': secret + buildAdminGroup('') + WEB + OTHER_INSTANCE });
    expect(fix?.terraform).toContain('(sensitive)');
    expect(fix?.edits).toBeUndefined();
  });

  test.for([
    {
      name: 'a list that subnets use too',
      variable: `default = ["10.8.9.0/24"]`,
      peers: 'var.cidrs',
      use: buildResource(
        'aws_subnet.more',
        'for_each = toset(var.cidrs); vpc_id = aws_vpc.main.id; cidr_block = each.value',
      ),
    },
    {
      name: 'a single CIDR block with many addresses',
      variable: `default = ${OTHER_CIDR}`,
      peers: '[var.cidrs]',
      use: '',
    },
  ])('adds a rule instead of changing $name', async ({ variable, peers, use }) => {
    const main = buildVariable('cidrs', variable) + buildAdminGroup(buildIngress(`cidr_blocks = ${peers}`)) + use + WEB;
    const { fix } = await findFirstError({ 'main.tf': main });
    expect(fix?.summary).toBe('Allow TCP 22 from 203.0.113.7/32 in aws_security_group.admin.');
  });

  test('lists the other rules that use the variable', async () => {
    const calls = ['dev', 'prod'].map((name) => buildModuleCall(name, 'cidrs = var.cidrs')).join('');
    const main = buildVariable('cidrs', 'default = []') + calls + MODULE_WEB;
    const { fix } = await findFirstError({ 'main.tf': main, 'firewall/main.tf': FIREWALL });
    expect(fix?.impact).toBe('var.cidrs is also used by module.prod.aws_security_group.admin (firewall/main.tf:9).');
  });

  test('lists the callers of a shared module that has to change', async () => {
    const { fix } = await findFirstError({
      'main.tf': buildModuleCall('dev') + buildModuleCall('prod', 'count = 2') + MODULE_WEB,
      'firewall/main.tf': buildFirewallModule('', buildIngress(`cidr_blocks = [${OTHER_CIDR}]`)),
    });
    expect(fix?.impact).toBe(
      'This edits the module firewall, so it affects module.dev and every instance of module.prod.',
    );
  });
});
