import { createManualFix, defineFinding, defineFindings } from '../../../engine/finding.ts';
import { formatHclAttributes } from '../../../engine/fix/hcl.ts';
import type { SourceLocation } from '../../../model/network.ts';
import type { ModuleProviders, ProviderEvidence } from '../../../model/terraform.ts';
import { formatSourceLocation } from '../../../model/value-origin.ts';
import { canSatisfyConstraints } from '../../../model/version-constraints.ts';
import { formatList } from '../../../util/text.ts';
import {
  defineProviderRule,
  formatModuleName,
  getProviderLocalName,
  getProviderModuleAddress,
  type ProviderFinding,
} from './rule.ts';

const findings = defineFindings({
  'provider-versions-conflict': defineFinding<{ source: string; constraints: string[] }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ source }) => `No version of ${source} satisfies all version constraints.`,
    formatMessage: ({ source, constraints }) =>
      `All modules must use the same version of ${source}, but no version satisfies ${formatList(constraints)}. init fails.`,
  }),
  'provider-lock-conflict': defineFinding<{ source: string; lockedVersion: string; constraint: string }>({
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ source, lockedVersion }) =>
      `The lock file pins ${source} to ${lockedVersion}, which violates a version constraint.`,
    formatMessage: ({ source, lockedVersion, constraint }) =>
      `.terraform.lock.hcl pins ${source} to ${lockedVersion}, which does not satisfy the constraint ${constraint}. init and plan fail until the lock file is updated.`,
  }),
});

interface Constraint {
  version: string;
  location: SourceLocation;
  module: ModuleProviders;
}

function groupConstraintsBySource({ modules }: ProviderEvidence): Map<string, Constraint[]> {
  const bySource = new Map<string, Constraint[]>();
  for (const module of modules) {
    for (const { name, version, location } of [...module.requirements, ...module.blocks]) {
      const localName = getProviderLocalName(name);
      const source = module.requirements.find((entry) => entry.name === localName)?.source ?? `hashicorp/${localName}`;
      const sourceConstraints = bySource.get(source) ?? [];
      // A module that is called several times repeats the same constraint, so deduplicate by location.
      if (!version || sourceConstraints.some((candidate) => isSameLine(candidate.location, location))) continue;
      bySource.set(source, [...sourceConstraints, { version, location, module }]);
    }
  }
  return bySource;
}

function isSameLine(left: SourceLocation, right: SourceLocation): boolean {
  return left.file === right.file && left.line === right.line;
}

function areCompatible(constraints: Constraint[]): boolean {
  return canSatisfyConstraints(constraints.map(({ version }) => version));
}

function formatConstraint({ version, module, location }: Constraint): string {
  return `"${version}" in ${formatModuleName(module)} (${formatSourceLocation(location)})`;
}

/** Reduces the incompatible `constraints` to a minimal subset that still conflicts. */
function findMinimalConflict(constraints: Constraint[]): Constraint[] {
  return constraints.reduceRight((conflict, constraint) => {
    const remainingConstraints = conflict.filter((candidate) => candidate !== constraint);
    return areCompatible(remainingConstraints) ? conflict : remainingConstraints;
  }, constraints);
}

function replaceVersionConstraint(
  providers: ProviderEvidence,
  location: SourceLocation,
  version: string,
): ProviderEvidence {
  const updateEntry = <Entry extends { location: SourceLocation }>(entry: Entry): Entry =>
    isSameLine(entry.location, location) ? { ...entry, version } : entry;
  const modules = providers.modules.map((module) => ({
    ...module,
    requirements: module.requirements.map(updateEntry),
    blocks: module.blocks.map(updateEntry),
  }));
  return { ...providers, modules };
}

function reportVersionConflict(
  providers: ProviderEvidence,
  source: string,
  constraints: Constraint[],
): ProviderFinding[] {
  const conflict = findMinimalConflict(constraints);
  // The user cannot edit the files of a downloaded module.
  const editableConstraints = conflict.filter(({ location }) => !location.file.startsWith('.terraform/'));
  const reportedConstraint = editableConstraints.at(-1) ?? conflict.at(-1);
  if (!reportedConstraint) return [];
  const { location, module } = reportedConstraint;
  const rawFinding = findings.create(
    'provider-versions-conflict',
    { source, constraints: conflict.map(formatConstraint) },
    { location },
  );
  const providerFinding = {
    ...rawFinding,
    provider: source,
    target: getProviderModuleAddress(module),
    resource: getProviderModuleAddress(module),
  };
  const version = conflict.find((candidate) => candidate !== reportedConstraint)?.version;
  if (!version || editableConstraints.length === 0) {
    const summary = version
      ? 'Use releases of these modules that have compatible constraints.'
      : 'Correct the constraint.';
    return [{ ...providerFinding, fix: createManualFix(summary) }];
  }
  const fix = createManualFix(
    `Change the constraint at ${formatSourceLocation(location)}, if that module works with these versions.`,
    formatHclAttributes({ version }).join('\n'),
  );
  return [{ ...providerFinding, fix, applyFix: () => replaceVersionConstraint(providers, location, version) }];
}

function checkLockFile(
  { lockedProviders, tool }: ProviderEvidence,
  source: string,
  constraints: Constraint[],
): ProviderFinding[] {
  const lock = lockedProviders.find((provider) => provider.source === source);
  const unmetConstraint = lock && constraints.find(({ version }) => !canSatisfyConstraints([version, lock.version]));
  if (!lock || !unmetConstraint) return [];
  const fix = {
    summary: 'Upgrade the locked version, then commit the lock file.',
    commands: [`${tool === 'opentofu' ? 'tofu' : 'terraform'} init -upgrade`],
  };
  const target = getProviderModuleAddress(unmetConstraint.module);
  const args = { source, lockedVersion: lock.version, constraint: formatConstraint(unmetConstraint) };
  return [
    {
      ...findings.create('provider-lock-conflict', args, { location: unmetConstraint.location, resource: target, fix }),
      target,
      provider: source,
    },
  ];
}

/** Checks that one version of each provider satisfies all constraints and the lock file. */
export const providerVersionsRule = defineProviderRule(findings, (providers) =>
  [...groupConstraintsBySource(providers)].flatMap(([source, constraints]) =>
    (areCompatible(constraints) ? checkLockFile : reportVersionConflict)(providers, source, constraints),
  ),
);
