import { createManualFix, defineFinding, defineFindings } from '../../../engine/finding.ts';
import { formatHclAttributes, formatHclBlock } from '../../../engine/fix/hcl.ts';
import type { ModuleProviders, ProviderEvidence, ProviderUse } from '../../../model/terraform.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import {
  defineProviderRule,
  formatModuleName,
  getProviderLocalName,
  getProviderModuleAddress,
  type ProviderFinding,
  replaceModuleProviders,
} from './rule.ts';

const findings = defineFindings({
  'provider-alias-not-passed': defineFinding<{ module: string; name: string }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ module, name }) => `${module} requires provider ${name}, which its module block does not pass.`,
    formatMessage: ({ module, name }) =>
      `${module} lists ${name} in configuration_aliases, but its module block does not pass it, and aliased providers are never inherited. init fails with "Missing required provider configuration".`,
  }),
  'provider-alias-undeclared': defineFinding<{
    referrer: string;
    name: string;
    module: string;
    isChildModule: boolean;
  }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ referrer, name }) => `${referrer} uses provider ${name}, which is not declared.`,
    formatMessage: ({ referrer, name, module, isChildModule }) =>
      `${referrer} uses provider ${name}, but ${module} has no provider block with that alias${isChildModule ? ', and its module block does not pass one. Aliased providers are never inherited' : ''}. The plan fails.`,
  }),
  'provider-for-each': defineFinding<{ name: string; isTerraform: boolean }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ name }) => `Provider ${name} uses for_each, which only OpenTofu supports.`,
    formatMessage: ({ name, isTerraform }) =>
      `Provider ${name} uses for_each, which OpenTofu supports and Terraform rejects. ${isTerraform ? 'The lock file was written by Terraform.' : 'Cannot determine which of the two you run.'}`,
    getSeverity: ({ isTerraform }) => (isTerraform ? 'error' : 'warning'),
    createFix: ({ name }) =>
      createManualFix(
        'Run it with OpenTofu 1.9 or later, or write one provider block for each key.',
        formatHclBlock(`provider "${getProviderLocalName(name)}"`, { alias: 'KEY' }),
      ),
  }),
});

function listDeclaredAliases({ requirements }: ModuleProviders): string[] {
  return requirements.flatMap(({ aliases }) => aliases);
}

function isProviderPassed({ call }: ModuleProviders, name: string): boolean {
  return call !== undefined && Object.hasOwn(call.passedProviders, name);
}

/**
 * Checks whether the provider configuration `name` is available in `module`. An entry in `configuration_aliases` counts
 * even in a root module: such a module is reusable, and its caller will pass the configuration.
 */
function hasProviderConfiguration(module: ModuleProviders, name: string): boolean {
  return (
    module.blocks.some((block) => block.name === name) ||
    isProviderPassed(module, name) ||
    listDeclaredAliases(module).includes(name)
  );
}

/**
 * Creates a fix that passes the parent's provider configuration `name` to `module`, and declares the alias there if
 * necessary. For a root module, the fix adds a provider block.
 */
function createAliasFix(
  providers: ProviderEvidence,
  module: ModuleProviders,
  name: string,
): Pick<ProviderFinding, 'fix' | 'applyFix'> {
  const { call } = module;
  const parent = providers.modules.find(({ path }) => path === call?.parent);
  const localName = getProviderLocalName(name);
  if (!call || !parent) {
    const terraform = formatHclBlock(`provider "${localName}"`, { alias: name.slice(localName.length + 1) });
    return { fix: createManualFix('Add this block with its settings, or correct the name.', terraform) };
  }
  const isAvailableInParent = hasProviderConfiguration(parent, name);
  // A `providers` map disables inheritance, so a new map must also list the default configuration.
  const defaults = Object.keys(call.passedProviders).length === 0 ? { [localName]: localName } : {};
  const providerMap = {
    ...defaults,
    ...call.passedProviders,
    [name]: isAvailableInParent ? name : `${localName}.ALIAS`,
  };
  const entries = formatHclAttributes(
    Object.fromEntries(Object.entries(providerMap).map(([key, hcl]) => [key, { hcl }])),
  );
  const declarationHint = listDeclaredAliases(module).includes(name)
    ? ''
    : ` Add configuration_aliases = [${name}] to the module's required_providers too.`;
  const fix = createManualFix(
    `Pass it in module "${call.name}" (${formatSourceLocation(call.location)}).${declarationHint}`,
    ['providers = {', ...entries.map((line) => `  ${line}`), '}'].join('\n'),
  );
  return {
    fix,
    ...(isAvailableInParent && {
      applyFix: () => replaceModuleProviders(providers, { ...module, call: { ...call, passedProviders: providerMap } }),
    }),
  };
}

function checkAliasesPassed(providers: ProviderEvidence, module: ModuleProviders): ProviderFinding[] {
  const { call, path, blocks } = module;
  if (!call) return [];
  return listDeclaredAliases(module)
    .filter((name) => !isProviderPassed(module, name) && !blocks.some((block) => block.name === name && !block.isEmpty))
    .map((name) => ({
      ...findings.create(
        'provider-alias-not-passed',
        { module: path, name },
        { resource: path, location: call.location },
      ),
      target: path,
      provider: name,
      ...createAliasFix(providers, module, name),
    }));
}

function checkAliasDeclared(providers: ProviderEvidence, module: ModuleProviders, use: ProviderUse): ProviderFinding[] {
  const { name, location } = use;
  if (!name.includes('.') || hasProviderConfiguration(module, name)) return [];
  const resource = [module.path, use.usedBy].filter(Boolean).join('.');
  const args = { referrer: resource, name, module: formatModuleName(module), isChildModule: module.call !== undefined };
  const rawFinding = findings.create('provider-alias-undeclared', args, { resource, location });
  return [
    {
      ...rawFinding,
      target: getProviderModuleAddress(module),
      provider: name,
      ...createAliasFix(providers, module, name),
    },
  ];
}

function checkForEach({ tool }: ProviderEvidence, module: ModuleProviders): ProviderFinding[] {
  const target = getProviderModuleAddress(module);
  return module.blocks.flatMap(({ name, forEach: location }) => {
    if (!location || tool === 'opentofu') return [];
    const args = { name, isTerraform: tool === 'terraform' };
    return [{ ...findings.create('provider-for-each', args, { location, resource: target }), target, provider: name }];
  });
}

/** Checks that each aliased provider configuration is declared or passed, in a syntax that the tool accepts. */
export const providerAliasesRule = defineProviderRule(findings, (providers) => [
  ...providers.modules.flatMap((module) => [
    ...checkAliasesPassed(providers, module),
    ...module.uses.flatMap((use) => checkAliasDeclared(providers, module, use)),
  ]),
  ...providers.modules.flatMap((module) => checkForEach(providers, module)),
]);
