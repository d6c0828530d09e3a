import { createManualFix, defineFinding, defineFindings } from '../../../engine/finding.ts';
import { toHclString } from '../../../model/hcl-string.ts';
import type { ModuleProviders, ProviderEvidence } from '../../../model/terraform.ts';
import {
  defineProviderRule,
  formatModuleName,
  getProviderLocalName,
  getProviderModuleAddress,
  type ProviderFinding,
  replaceModuleProviders,
} from './rule.ts';

const findings = defineFindings({
  'provider-source-missing': defineFinding<{
    module: string;
    name: string;
    source: string;
    declaringModule: string;
    mayInstall: boolean;
  }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ module, name }) => `Provider ${name} has no source in ${module}.`,
    formatMessage: ({ module, name, source, declaringModule, mayInstall }) =>
      `Provider ${name} has no source in ${module}, so it defaults to hashicorp/${name} there, not ${source} as in ${declaringModule}. ${mayInstall ? 'These are separate providers that share no configuration.' : 'init fails to find it.'}`,
    getSeverity: ({ mayInstall }) => (mayInstall ? 'warning' : 'error'),
  }),
});

/** Providers that exist or once existed in the `hashicorp` namespace, so `init` may succeed without a `source`. */
const HASHICORP_PROVIDER_NAMES = new Set(
  `ad alicloud archive assert aws awscc azuread azurerm azurestack boundary cloudinit consul dns external
  fakewebservices github google google-beta google-nightly googleworkspace hashicups hcp hcs helm http ignition
  kubernetes kubernetes-alpha local nomad null oci random salesforce template terraform tfcoremock tfe tfmigrate time
  tls vault vsphere waypoint`.split(/\s+/),
);

function checkSourceDeclared(
  providers: ProviderEvidence,
  module: ModuleProviders,
  name: string,
  declaringModule: ModuleProviders,
): ProviderFinding[] {
  const source = declaringModule.requirements.find((entry) => entry.name === name)?.source;
  const requirement = module.requirements.find((entry) => entry.name === name);
  const reference =
    requirement ?? [...module.uses, ...module.blocks].find((use) => getProviderLocalName(use.name) === name);
  if (!source || !reference || requirement?.source) return [];
  const mayInstall =
    HASHICORP_PROVIDER_NAMES.has(name) || providers.lockedProviders.some((lock) => lock.source === `hashicorp/${name}`);
  const target = getProviderModuleAddress(module);
  const fix = createManualFix(
    `Declare the source in ${formatModuleName(module)}.`,
    `terraform {\n  required_providers {\n    ${name} = {\n      source = ${toHclString(source)}\n    }\n  }\n}`,
  );
  const args = {
    module: formatModuleName(module),
    name,
    source,
    declaringModule: formatModuleName(declaringModule),
    mayInstall,
  };
  const details = { resource: target, location: reference.location, fix };
  const requirements = [
    ...module.requirements.filter((entry) => entry !== requirement),
    { aliases: [], ...requirement, name, source, location: reference.location },
  ];
  const applyFix = (): ProviderEvidence => replaceModuleProviders(providers, { ...module, requirements });
  return [{ ...findings.create('provider-source-missing', args, details), target, provider: name, applyFix }];
}

/** Checks that every module that uses a third-party provider declares its `source`. */
export const providerSourcesRule = defineProviderRule(findings, (providers) => {
  const declaringModules = new Map<string, ModuleProviders>();
  for (const module of providers.modules) {
    for (const { name, source } of module.requirements) {
      const isThirdParty =
        source && !/^hashicorp\/|^terraform\.io\/builtin\//.test(source) && !source.endsWith(`/hashicorp/${name}`);
      if (isThirdParty && !declaringModules.has(name)) declaringModules.set(name, module);
    }
  }
  return [...declaringModules].flatMap(([name, declaringModule]) =>
    providers.modules.flatMap((module) => checkSourceDeclared(providers, module, name, declaringModule)),
  );
});
