import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { buildAccount, CALLER_IP, DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import { generateDemoKey } from '../../src/cli/demo/keys.ts';
import type { Report } from '../../src/model/report.ts';
import { runSshwhy } from '../support/cli.ts';
import { startFakeAws } from '../support/fake-aws.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { listReportCodes } from '../support/wait.ts';

const readFixture = (name: string) => readFileSync(`fixtures/plan/${name}`, 'utf8');
const MAIN_TF = readFixture('main.tf');
const RULE_ADDRESS = 'aws_vpc_security_group_ingress_rule.ssh';
const addProvisioner = (connection: string) =>
  MAIN_TF.replace(
    /\}\n$/,
    `connection {\n host = self.public_ip\n${connection}\n}\nprovisioner "remote-exec" {\n inline = ["true"]\n}\n}\n`,
  );
const listNonNoteCodes = (report: Report) =>
  report.findings.filter(({ severity }) => severity !== 'note').map(({ code }) => code);

describe('a plan', () => {
  async function runPlanPreflight({
    editPlan = (_: any) => {},
    mainTf = MAIN_TF,
    source = CALLER_IP,
    name = 'cut-off',
  } = {}) {
    const plan = JSON.parse(readFixture(`${name}.plan.json`));
    editPlan(plan);
    const args = ['preflight', '-', '--offline', '--json', ...(source ? ['--source', source] : [])];
    return runSshwhy(args, { cwd: createDirectoryWithFiles({ 'main.tf': mainTf }), stdin: JSON.stringify(plan) });
  }
  const getChange = (plan: any, address: string) =>
    plan.resource_changes.find((resource: any) => resource.address === address).change;

  test('that narrows a rule cuts off only the sources that the new rule excludes', async () => {
    const { status, json, stdout } = await runPlanPreflight();
    expect(json.findings[0]).toMatchObject({
      code: 'plan-cuts-off-ssh',
      target: 'aws_instance.web',
      location: { file: 'main.tf' },
    });
    expect(status).toBe(1);
    expect(stdout).not.toContain('made-up-token');
    for (const source of ['198.51.100.9', '192.0.2.9'])
      expect(listNonNoteCodes((await runPlanPreflight({ source })).json)).toEqual([]);
  });

  test('that deletes the rule cuts off SSH, although the security group still lists it', async () => {
    const mainTf = MAIN_TF.replace(/resource "aws_vpc_security_group_ingress_rule"[^}]*\}/, '');
    const editPlan = (plan: any) => Object.assign(getChange(plan, RULE_ADDRESS), { actions: ['delete'], after: null });
    expect(listNonNoteCodes((await runPlanPreflight({ mainTf, editPlan })).json)).toEqual(['plan-cuts-off-ssh']);
    // Without --source, it is unknown whether the caller can connect before the apply.
    const { json } = await runPlanPreflight({ mainTf, editPlan, source: '' });
    expect([json.verdict, ...listNonNoteCodes(json)]).toEqual(['unknown', 'plan-may-cut-off-ssh']);
  });

  test('cuts off nothing while a manually added rule remains', async () => {
    const editPlan = (plan: any) => {
      const priorSecurityGroup = plan.prior_state.values.root_module.resources.find(
        (resource: any) => resource.type === 'aws_security_group',
      );
      for (const { ingress } of [priorSecurityGroup.values, getChange(plan, priorSecurityGroup.address).after]) {
        ingress.push({ ...ingress[0], cidr_blocks: [`${CALLER_IP}/32`] });
      }
    };
    expect(listNonNoteCodes((await runPlanPreflight({ editPlan })).json)).toEqual([]);
  });

  test('is unknown when the new rule is known only after apply', async () => {
    const mainTf = `${MAIN_TF.replace('= var.office', '= terraform_data.later.output')}\nresource "terraform_data" "later" {\n input = timestamp()\n}\n`;
    const editPlan = (plan: any) => Object.assign(getChange(plan, RULE_ADDRESS).after_unknown, { cidr_ipv4: true });
    const { json } = await runPlanPreflight({ mainTf, editPlan });
    expect([json.verdict, ...listNonNoteCodes(json)]).toEqual(['unknown', 'plan-may-cut-off-ssh']);
  });

  test('fails only on provisioners that the apply runs', async () => {
    const options = { mainTf: addProvisioner('user = "ubuntu"'), source: '192.0.2.9' };
    expect(listNonNoteCodes((await runPlanPreflight({ ...options, name: 'create' })).json)).toContain(
      'security-group-blocks',
    );
    const { json } = await runPlanPreflight(options);
    expect(listNonNoteCodes(json)).toEqual([]);
    expect(listReportCodes(json)).toContain('provisioner-not-run');
  });
});

describe('a Terraform address', () => {
  /** Creates a configuration directory with the fixture's state, rewritten to use the demo account's IDs. */
  function createAppliedDirectory(editState = (_: any) => {}, settings = '', files: Record<string, string> = {}) {
    const ids: Record<string, string> = {
      i: DEMO_IDS.instance,
      sg: DEMO_IDS.securityGroup,
      subnet: DEMO_IDS.subnet,
      vpc: DEMO_IDS.vpc,
    };
    const state = JSON.parse(readFixture('applied.tfstate'));
    for (const {
      instances: [{ attributes }],
    } of state.resources)
      attributes.id = ids[attributes.id.split('-')[0]] ?? attributes.id;
    editState(state);
    return createDirectoryWithFiles({
      'main.tf': addProvisioner(`user = "deploy"\nport = 2222\n${settings}`),
      'terraform.tfstate': JSON.stringify(state),
      ...files,
    });
  }

  test("is diagnosed with the connection block's settings, and findings have a source location", async () => {
    const { env } = await startFakeAws({ regions: { [REGION]: buildAccount() } });
    const run = (...args: string[]) =>
      runSshwhy([...args, '--no-probe', '--json'], {
        cwd: createAppliedDirectory(),
        env: { ...env, AWS_REGION: 'us-east-1' },
      });
    const { json } = await run('aws_instance.web');
    expect(json.targets[0]).toMatchObject({
      id: DEMO_IDS.instance,
      context: { user: { value: 'deploy' }, port: { value: '2222' }, region: { value: REGION, origin: 'the state' } },
    });
    expect(json.findings[0]).toMatchObject({
      code: 'security-group-blocks',
      location: { file: 'main.tf' },
      fix: { commands: [], terraform: expect.stringContaining('aws_security_group.web.id') },
    });
    const contextWithFlags = (await run('ubuntu@aws_instance.web', '-p', '22')).json.targets[0].context;
    expect(contextWithFlags).toMatchObject({ user: { value: 'ubuntu' }, port: { value: '22' } });
  });

  test("connects through the bastion, whose settings default to the target's", async () => {
    const { env } = await startFakeAws({ regions: { [REGION]: buildAccount() } });
    const cwd = createAppliedDirectory(
      undefined,
      'bastion_host = "192.0.2.9"\nbastion_user = "gate"\npassword = "hunter2-secret"',
    );
    const { json, stdout } = await runSshwhy(['aws_instance.web', '--no-probe', '--json'], { cwd, env });
    expect(json.targets).toMatchObject([
      { id: '192.0.2.9', context: { user: { value: 'gate' }, port: { value: '2222' } } },
      { id: DEMO_IDS.instance, context: { user: { value: 'deploy' }, host: { value: '10.0.1.24' } } },
    ]);
    expect(stdout).not.toContain('hunter2');
  });

  test('takes --var and --var-file in order, and the recorded outputs of a remote state', async () => {
    const { env } = await startFakeAws({ regions: { [REGION]: buildAccount() } });
    const outputs = { value: { ip: '192.0.2.9' }, type: ['object', { ip: 'string' }] };
    const remoteState = { mode: 'data', type: 'terraform_remote_state', name: 'shared' };
    const cwd = createAppliedDirectory(
      (state) => state.resources.push({ ...remoteState, instances: [{ attributes: { outputs } }] }),
      'bastion_host = data.terraform_remote_state.shared.outputs.ip\nbastion_user = var.login',
      {
        'inputs.tf': 'variable "login" {}\ndata "terraform_remote_state" "shared" { backend = "s3" }',
        'prod.tfvars': 'login = "from_file"',
      },
    );
    const getBastion = async (...flags: string[]) =>
      (await runSshwhy(['aws_instance.web', '--no-probe', '--json', ...flags], { cwd, env })).json.targets[0];
    expect(await getBastion('--var', 'login=from_flag', '--var-file', 'prod.tfvars')).toMatchObject({
      id: '192.0.2.9',
      context: { user: { value: 'from_file' } },
    });
    expect((await getBastion('--var-file', 'prod.tfvars', '--var', 'login=from_flag')).context.user.value).toBe(
      'from_flag',
    );
  });

  test('that is absent or ambiguous is rejected with the available addresses', async () => {
    const cwd = createAppliedDirectory((state) => {
      const web = state.resources.find((resource: any) => resource.type === 'aws_instance');
      web.instances = ['a', 'b'].map((key) => ({ ...web.instances[0], index_key: key }));
    });
    for (const [target, code] of [
      ['aws_instance.web', 'ambiguous-target'],
      ['aws_instance.db', 'no-such-instance'],
    ]) {
      const { status, json } = await runSshwhy([target!, '--json'], { cwd });
      expect([status, json.error.code]).toEqual([2, code]);
      expect(json.error.message).toContain('aws_instance.web["a"] and aws_instance.web["b"]');
    }
  });
});

test('checks a configuration that uses existing resources against their state in AWS', async () => {
  const { env } = await startFakeAws({ regions: { [REGION]: buildAccount({ key: generateDemoKey() }) } });
  const cwd = createDirectoryWithFiles({
    'id.pem': generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
    'main.tf': `
data "aws_security_group" "web" { name = "web" }
resource "aws_instance" "web" {
  ami                         = "${DEMO_IDS.image}"
  subnet_id                   = "${DEMO_IDS.subnet}"
  vpc_security_group_ids      = [data.aws_security_group.web.id]
  associate_public_ip_address = true
  key_name                    = "deploy"
  connection {
    host        = self.public_ip
    user        = "ubuntu"
    private_key = file("id.pem")
  }
  provisioner "remote-exec" { inline = ["true"] }
}`,
  });
  const getReport = async (source: string, commandEnv = env) =>
    (await runSshwhy(['preflight', '--json', '--source', source], { cwd, env: commandEnv })).json;
  expect((await getReport(CALLER_IP)).findings).toMatchObject([{ layer: 'auth', severity: 'error' }]);
  expect(listNonNoteCodes(await getReport('192.0.2.9'))).toContain('security-group-blocks');
  const unauthenticatedReport = await getReport(CALLER_IP, { ...env, AWS_ACCESS_KEY_ID: '' });
  expect(unauthenticatedReport).toMatchObject({ verdict: 'unknown' });
  expect(unauthenticatedReport.findings[0].message).toContain('no AWS credentials');
});
