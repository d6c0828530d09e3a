import type { FindingSet } from '../../../engine/finding.ts';
import { type ConfigurationFinding, defineRule, type Rule } from '../../../engine/rule.ts';
import type { ModuleProviders, ProviderEvidence } from '../../../model/terraform.ts';

export interface ProviderFinding extends ConfigurationFinding {
  /** The name or source address of the provider that the finding is about. */
  provider: string;
  /** Returns the evidence with `fix` applied, for verifying the fix. */
  applyFix?: () => ProviderEvidence;
}

export function getProviderModuleAddress({ path }: ModuleProviders): string {
  return path || 'root';
}

export function formatModuleName({ path }: ModuleProviders): string {
  return path || 'the root module';
}

/** Returns the local name in `configuration`, such as `aws` for `aws.replica`. */
export function getProviderLocalName(configuration: string): string {
  return configuration.split('.')[0] ?? configuration;
}

export function replaceModuleProviders(providers: ProviderEvidence, replacement: ModuleProviders): ProviderEvidence {
  return {
    ...providers,
    modules: providers.modules.map((module) => (module.path === replacement.path ? replacement : module)),
  };
}

function getFindingKey({ code, target, resource, provider }: ProviderFinding): string {
  return JSON.stringify([code, target, resource, provider]);
}

/** Defines a rule that runs `checkProviders`, and runs it again after each `applyFix` to verify that fix. */
export function defineProviderRule(
  findings: FindingSet,
  checkProviders: (providers: ProviderEvidence) => ProviderFinding[],
): Rule<'configuration'> {
  return defineRule({
    scope: 'configuration',
    findings: [findings],
    evaluate({ iac }) {
      const providerFindings = iac?.terraform?.providers ? checkProviders(iac.terraform.providers) : [];
      return providerFindings.map((finding) => {
        const { applyFix, fix } = finding;
        if (!applyFix || !fix || 'changes' in fix) return finding;
        const remainingKeys = checkProviders(applyFix()).map(getFindingKey);
        const verified =
          remainingKeys.length < providerFindings.length && !remainingKeys.includes(getFindingKey(finding));
        return { ...finding, fix: { ...fix, verified } };
      });
    },
  });
}
