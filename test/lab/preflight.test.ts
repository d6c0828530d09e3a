import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { collectLiveEvidence } from '../../src/actions/diagnose/collect.ts';
import type { Network } from '../../src/model/network.ts';
import type { Finding, Report } from '../../src/model/report.ts';
import { diagnose } from '../../src/rules/index.ts';
import { buildIsolatedEnv, createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { pasteFix } from '../support/paste-fix.ts';
import { type LabAws, REGION, startAws } from './support/aws.ts';
import { CALLER, createKey, runLabCommand } from './support/lab.ts';
import { SCENARIOS } from './support/terraform-scenarios.ts';

const NETWORK_LAYERS = ['instance', 'address', 'route', 'nacl', 'security-group'];
/** The apply takes under a minute on an idle machine, mostly in the provider's fixed delays. */
const APPLY_TIMEOUT_MS = 400_000;
/** The CLI's default timeout. */
const COLLECT_TIMEOUT_MS = 20_000;
const BROKEN_SCENARIOS = Object.keys(SCENARIOS).filter((name) => SCENARIOS[name]!.errors.length > 0);
// Each fixed scenario is a separate module, so that one apply creates both the broken and the fixed version.
const MODULES = [...Object.keys(SCENARIOS), ...BROKEN_SCENARIOS.map((name) => `${name}_fixed`)];

const dir = createScratchDirectory();
let aws: LabAws;
let reportBeforeFixes: Report;
let reportAfterFixes: Report;
let instances: Record<string, { web: string; bastion?: string }>;

function writeModule(name: string, text: string) {
  mkdirSync(join(dir, name));
  writeFileSync(join(dir, name, 'main.tf'), text);
  writeFileSync(
    join(dir, `${name}.tf`),
    `module "${name}" {
      source      = "./${name}"
      key_name    = aws_key_pair.lab.key_name
      private_key = file("\${path.module}/key")
      provision   = var.provision
    }`,
  );
}

async function runPreflightCommand(): Promise<Report> {
  const { json, stdout } = await runSshwhy(['preflight', dir, '--offline', '--json', '--source', CALLER]);
  expect(json.error, stdout).toBeUndefined();
  return json;
}

function listNetworkIssues({ findings }: Report, module?: string) {
  const isInModule = ({ target, otherTargets = [] }: Finding) =>
    !module || [target, ...otherTargets].some((id) => id.startsWith(`module.${module}.`));
  return findings.filter(
    (finding) => NETWORK_LAYERS.includes(finding.layer) && finding.severity !== 'note' && isInModule(finding),
  );
}

const listCodes = (findings: Finding[]) => findings.map(({ code }) => code);

async function applyAllModules() {
  const runTerraform = (...args: string[]) =>
    runLabCommand('terraform', [...args, '-no-color'], { cwd: dir, env: aws.env });
  await runTerraform('init', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`);
  // An apply begins by validating the configuration, fixes included.
  await runTerraform('apply', '-auto-approve', '-parallelism=64', '-var=provision=false');
  const { resources } = JSON.parse(readFileSync(join(dir, 'terraform.tfstate'), 'utf8'));
  const findInstanceId = (module: string, name: string) =>
    resources.find(
      (resource: any) =>
        resource.module === `module.${module}` && resource.type === 'aws_instance' && resource.name === name,
    )?.instances[0].attributes.id;
  return Object.fromEntries(
    MODULES.map((name) => [name, { web: findInstanceId(name, 'web'), bastion: findInstanceId(name, 'bastion') }]),
  );
}

/** Lists the network issues between the instances `bastion` and `web`, using the API's data for both. */
async function listSecondHopIssues(web: string, bastion: string) {
  const collectEvidence = (target: string) =>
    collectLiveEvidence({
      target,
      source: '10.0.0.0/16',
      identities: [],
      timeoutMs: COLLECT_TIMEOUT_MS,
      probe: false,
      env: buildIsolatedEnv(aws.env),
    });
  const [evidence, { network }] = await Promise.all([collectEvidence(web), collectEvidence(bastion)]);
  for (const [name, table] of Object.entries(network))
    Object.assign(evidence.network[name as keyof Network].items, table.items);
  evidence.targets[0]!.source = { value: { kind: 'instance', instanceId: bastion }, origin: { kind: 'default' } };
  return listNetworkIssues(diagnose(evidence));
}

async function listLiveIssues(module: string) {
  const { web, bastion } = instances[module]!;
  const { json, stdout } = await runSshwhy([bastion ?? web, '--no-probe', '--json', '--source', CALLER], {
    env: aws.env,
  });
  expect(json.error, stdout).toBeUndefined();
  return [...listNetworkIssues(json), ...(bastion ? await listSecondHopIssues(web, bastion) : [])];
}

beforeAll(async () => {
  aws = await startAws();
  const key = await createKey();
  writeFileSync(join(dir, 'key'), readFileSync(key.path));
  writeFileSync(
    join(dir, 'main.tf'),
    `provider "aws" {
      region = "${REGION}"
    }
    variable "provision" {
      type    = bool
      default = true
    }
    resource "aws_key_pair" "lab" {
      key_name   = "lab"
      public_key = "${key.publicKey}"
    }`,
  );
  for (const [name, { text }] of Object.entries(SCENARIOS)) writeModule(name, text);
  reportBeforeFixes = await runPreflightCommand();
  for (const name of BROKEN_SCENARIOS) {
    const fixes = listNetworkIssues(reportBeforeFixes, name).flatMap(({ fix }) => fix?.terraform ?? []);
    writeModule(`${name}_fixed`, fixes.reduce(pasteFix, SCENARIOS[name]!.text));
  }
  reportAfterFixes = await runPreflightCommand();
  instances = await applyAllModules();
}, APPLY_TIMEOUT_MS);

afterAll(() => aws?.close());

describe('preflight and the live diagnosis after a real apply', () => {
  test.each(Object.keys(SCENARIOS))('report the same errors for %s', async (name) => {
    const { errors } = SCENARIOS[name]!;
    expect(reportBeforeFixes.targets.some(({ id }) => id.startsWith(`module.${name}.`))).toBe(true);
    expect(listCodes(listNetworkIssues(reportBeforeFixes, name))).toEqual(errors);
    expect(listCodes(await listLiveIssues(name))).toEqual(errors);
  });

  test.each(BROKEN_SCENARIOS)('report no network issue for %s after its fixes are applied', async (name) => {
    for (const { fix } of listNetworkIssues(reportBeforeFixes, name))
      expect(fix).toMatchObject({ verified: true, commands: [] });
    expect(listNetworkIssues(reportAfterFixes, `${name}_fixed`)).toEqual([]);
    expect(await listLiveIssues(`${name}_fixed`)).toEqual([]);
  });
});
