import { selectRules } from '../../src/engine/rule.ts';
import { createEmptyNetwork } from '../../src/model/network.ts';
import { RULES } from '../../src/rules/index.ts';
import { evaluateConfiguration } from '../../src/sources/terraform/eval/index.ts';
import { loadModules } from '../../src/sources/terraform/load/modules.ts';
import { collectProviderEvidence } from '../../src/sources/terraform/providers/index.ts';

export async function listProviderFindings(directory: string) {
  const root = await loadModules({ dir: directory, env: {} });
  const configuration = evaluateConfiguration({
    root,
    rootDir: directory,
    variables: new Map(),
    env: {},
    suppliers: [],
  });
  const iac = { declarations: {}, terraform: { providers: collectProviderEvidence(configuration, directory) } };
  const evidence = { collectedAt: 0, network: createEmptyNetwork(), targets: [], iac };
  return selectRules(RULES, 'configuration', 'preflight').flatMap((rule) => rule.evaluate(evidence));
}

const buildRequiredProviders = (entry: string, name = 'null') =>
  `terraform {\n required_providers {\n ${name} = ${entry}\n }\n}\n`;
const buildVersionConstraint = (constraint: string) => buildRequiredProviders(`{ version = "${constraint}" }`);
const buildChildCall = (body = '') => `module "child" {\n source = "./child"\n ${body}\n}\n`;
const buildNullResource = (body = '') => `resource "null_resource" "a" {\n ${body}\n}\n`;
const buildLockFile = (lockedVersion: string) =>
  `provider "registry.terraform.io/hashicorp/null" {\n version = "${lockedVersion}"\n}\n`;
const buildModuleFiles = (root: string, child: string, body = '') => ({
  'main.tf': root + buildChildCall(body),
  'child/main.tf': child,
});
const buildVersionedModules = (root: string, child: string) =>
  buildModuleFiles(buildVersionConstraint(root), buildVersionConstraint(child));

const ALIAS = 'provider "null" {\n alias = "b"\n}\n';
const REQUIRES_ALIAS = buildRequiredProviders('{ configuration_aliases = [null.b] }');
const USES_ALIAS = buildNullResource('provider = null.b');
const PASSES_ALIAS = 'providers = { null.b = null.b }';
const THIRD_PARTY = buildRequiredProviders('{ source = "acme/widget" }', 'widget');
const WIDGET = 'resource "widget_resource" "a" {}\n';
const FOR_EACH = 'provider "null" {\n alias = "each"\n for_each = toset(["a"])\n}\n';
const CONFLICT = 'provider-versions-conflict';

/** Configurations and their expected error code. Those without one accept version 3.3.0 of the null provider. */
export const PROVIDER_CASES: { name: string; files: Record<string, string>; expectedCode?: string }[] = [
  { name: '~> with two parts and a later minor version', files: buildVersionedModules('~> 3.0', '>= 3.2') },
  {
    name: '~> with three parts and a later minor version',
    files: buildVersionedModules('~> 3.0.0', '>= 3.2'),
    expectedCode: CONFLICT,
  },
  { name: '~> with one part and the same major version', files: buildVersionedModules('~> 3', '3.3.0') },
  {
    name: '~> with one part and the next major version',
    files: buildVersionedModules('~> 2', '3.3.0'),
    expectedCode: CONFLICT,
  },
  {
    name: 'a short exact version and a higher lower bound',
    files: buildVersionedModules('3', '> 3.0.0'),
    expectedCode: CONFLICT,
  },
  { name: 'inclusive bounds at the same version', files: buildVersionedModules('<= 3.3', '>= 3.3.0') },
  {
    name: '!= that excludes the only allowed version',
    files: buildVersionedModules('<= 3.3, != 3.3.0', '>= 3.3.0'),
    expectedCode: CONFLICT,
  },
  { name: '!= that leaves an allowed version', files: buildVersionedModules('~> 3.2, != 3.2.0, != 3.2.1', '< 4') },
  { name: 'a prerelease as a lower bound', files: buildVersionedModules('>= 3.3.0-beta1', '<= 3.3.0') },
  {
    name: 'a prerelease and its release as a lower bound',
    files: buildVersionedModules('3.3.0-beta1', '>= 3.3.0'),
    expectedCode: CONFLICT,
  },
  {
    name: 'the legacy string constraint',
    files: buildModuleFiles(buildRequiredProviders('"< 3"'), buildVersionConstraint('>= 3')),
    expectedCode: CONFLICT,
  },
  {
    name: 'a version in a provider block',
    files: buildModuleFiles('provider "null" {\n version = "< 3"\n}\n', buildVersionConstraint('>= 3')),
    expectedCode: CONFLICT,
  },
  {
    name: 'another local name',
    files: buildModuleFiles(
      buildRequiredProviders('{ source = "HashiCorp/null", version = "< 3" }', 'n'),
      buildVersionConstraint('>= 3'),
    ),
    expectedCode: CONFLICT,
  },
  {
    name: 'a module with count = 0',
    files: buildModuleFiles(buildVersionConstraint('< 3'), buildVersionConstraint('>= 3'), 'count = 0'),
    expectedCode: CONFLICT,
  },
  {
    name: 'a lock file that satisfies the constraint',
    files: { 'main.tf': buildVersionConstraint('~> 3.0'), '.terraform.lock.hcl': buildLockFile('3.3.0') },
  },
  {
    name: 'a stale lock file',
    files: { 'main.tf': buildVersionConstraint('>= 3.3'), '.terraform.lock.hcl': buildLockFile('3.2.0') },
    expectedCode: 'provider-lock-conflict',
  },
  {
    name: 'an alias that is passed',
    files: buildModuleFiles(
      ALIAS,
      REQUIRES_ALIAS + USES_ALIAS + buildNullResource().replace('"a"', '"c"'),
      PASSES_ALIAS,
    ),
  },
  {
    name: 'a required alias that is not passed',
    files: buildModuleFiles(ALIAS, REQUIRES_ALIAS + USES_ALIAS),
    expectedCode: 'provider-alias-not-passed',
  },
  {
    name: 'a required alias that is neither passed nor used',
    files: buildModuleFiles(ALIAS, REQUIRES_ALIAS),
    expectedCode: 'provider-alias-not-passed',
  },
  {
    name: 'a passed alias that is not in configuration_aliases',
    files: buildModuleFiles(ALIAS, USES_ALIAS, PASSES_ALIAS),
  },
  { name: 'a legacy proxy provider block', files: buildModuleFiles(ALIAS, ALIAS + USES_ALIAS, PASSES_ALIAS) },
  {
    name: 'a required alias with a proxy block that is not passed',
    files: buildModuleFiles(ALIAS, REQUIRES_ALIAS + ALIAS + USES_ALIAS),
    expectedCode: 'provider-alias-not-passed',
  },
  { name: 'a proxy block alone', files: buildModuleFiles(ALIAS, ALIAS + USES_ALIAS) },
  {
    name: 'an alias that is neither required nor passed',
    files: buildModuleFiles(ALIAS, USES_ALIAS),
    expectedCode: 'provider-alias-undeclared',
  },
  { name: 'an undeclared alias', files: { 'main.tf': USES_ALIAS }, expectedCode: 'provider-alias-undeclared' },
  { name: 'a quoted alias', files: { 'main.tf': ALIAS + buildNullResource('provider = "null.b"') } },
  {
    name: 'an undeclared alias that is passed',
    files: buildModuleFiles('', REQUIRES_ALIAS + USES_ALIAS, PASSES_ALIAS),
    expectedCode: 'provider-alias-undeclared',
  },
  {
    name: 'an undeclared alias that is passed and not used',
    files: buildModuleFiles('', REQUIRES_ALIAS, PASSES_ALIAS),
    expectedCode: 'provider-alias-undeclared',
  },
  {
    name: 'an alias in JSON',
    files: {
      'main.tf.json': JSON.stringify({
        provider: { null: [{ alias: 'b' }] },
        module: { child: { source: './child', providers: { 'null.b': 'null.b' } } },
      }),
      'child/main.tf': REQUIRES_ALIAS + USES_ALIAS,
    },
  },
  { name: 'a source in both modules', files: buildModuleFiles(THIRD_PARTY, THIRD_PARTY) },
  {
    name: 'a source in the root module only',
    files: buildModuleFiles(THIRD_PARTY, WIDGET),
    expectedCode: 'provider-source-missing',
  },
  {
    name: 'an entry without a source',
    files: buildModuleFiles(THIRD_PARTY, buildRequiredProviders('">= 1"', 'widget')),
    expectedCode: 'provider-source-missing',
  },
  {
    name: 'a HashiCorp provider without a source in the child module',
    files: buildModuleFiles(buildRequiredProviders('{ source = "hashicorp/null" }'), buildNullResource()),
  },
  {
    name: 'for_each under Terraform',
    files: { 'main.tf': FOR_EACH, '.terraform.lock.hcl': buildLockFile('3.3.0') },
    expectedCode: 'provider-for-each',
  },
  {
    name: 'for_each under OpenTofu',
    files: { 'main.tofu': FOR_EACH + buildNullResource('provider = null.each["a"]') },
  },
];

export const REUSABLE_MODULE = { 'main.tf': REQUIRES_ALIAS + USES_ALIAS };
export const AMBIGUOUS_TOOL_MODULE = { 'main.tf': FOR_EACH };
