import { SSH_PORT } from '../model/defaults.ts';
import type { Evidence, Target } from '../model/evidence.ts';
import { getKnownValue } from '../model/fact.ts';
import type { IacEvidence } from '../model/iac.ts';
import type { Finding } from '../model/report.ts';
import {
  coversTcpPorts,
  formatSourceLocation,
  type VariableOrigin,
  type VariableSource,
} from '../model/value-origin.ts';
import { deduplicateBy } from '../util/collections.ts';
import { formatShortList } from '../util/text.ts';

/** More would hide the finding's own message. */
const MAX_NAMED_VARIABLES = 3;

function describeSource(source: VariableSource): string {
  switch (source.kind) {
    case 'default':
      return `which has its default value (${formatSourceLocation(source.location)})`;
    case 'variables-file':
      return `set at ${formatSourceLocation(source.location)}`;
    case 'module-argument':
      return `set by the module argument at ${formatSourceLocation(source.location)}`;
    case 'plan':
      return 'set when the plan was created';
    default:
      return `set by ${source.name}`;
  }
}

/** Lists the origins of the rule at `finding.location`, and of the rules for the port that a variable leaves empty. */
function listRuleVariables(finding: Finding, { iac, network }: Evidence, target: Target | undefined): VariableOrigin[] {
  const { resource = '', location, code } = finding;
  const port = target?.port.value ?? SSH_PORT;
  const isEgress = code === 'security-group-blocks-egress';
  const nic = network.interfaces.items[getKnownValue(target?.destination?.interfaceId) ?? ''];
  const attachedIds = getKnownValue(nic?.securityGroupIds) ?? [];
  const groupIds = attachedIds.includes(resource) ? attachedIds : [resource];
  return groupIds.flatMap((id) =>
    (iac?.declarations[id]?.ruleOrigins ?? []).flatMap((rule) => {
      const isAtFinding =
        id === resource && rule.location.file === location?.file && rule.location.line === location.line;
      const isDisabled = rule.isEmpty && rule.isEgress === isEgress && coversTcpPorts(rule, { from: port, to: port });
      return isAtFinding || isDisabled ? rule.variables : [];
    }),
  );
}

/** Lists the origin of a port other than 22, which can be what is wrong when a filter blocks it. */
function listPortVariables(iac: IacEvidence, target: Target | undefined): VariableOrigin[] {
  const origin = target?.port.origin;
  if (origin?.kind !== 'connection-argument' || target?.port.value === SSH_PORT) return [];
  const origins = Object.values(iac.origins?.[target?.connection?.resource ?? ''] ?? {}).flat();
  const portOrigins = origins.filter(({ argument }) => argument === origin.name);
  // With several connections in one resource, it is not known which of them sets this port.
  return portOrigins.length === 1 ? portOrigins : [];
}

function listFindingVariables(finding: Finding, evidence: Evidence, target: Target | undefined): VariableOrigin[] {
  const { iac } = evidence;
  const { location, layer, severity } = finding;
  if (!iac || !location) return [];
  const owners = [finding.resource, target?.connection?.resource, getKnownValue(target?.instanceId), finding.target];
  const key = formatSourceLocation(location);
  const isFilter = (layer === 'security-group' || layer === 'nacl') && severity === 'error';
  return [
    ...(owners.map((owner) => iac.origins?.[owner ?? '']?.[key]).find(Boolean) ?? []),
    ...(layer === 'security-group' ? listRuleVariables(finding, evidence, target) : []),
    ...(isFilter ? listPortVariables(iac, target) : []),
  ];
}

function formatOrigins(origins: VariableOrigin[]): string[] {
  const groups = Map.groupBy(origins, ({ variable, source }) => `${variable}, ${describeSource(source)}`);
  return [...groups].slice(0, MAX_NAMED_VARIABLES).map(([description, group]) => {
    const names = deduplicateBy(group, ({ argument }) => argument).map(({ argument }) => argument);
    return `The value of ${formatShortList(names)} depends on ${description}.`;
  });
}

/** Appends to the message of each of `entries` the variables that supply its argument, and where they were set. */
export function addValueOrigins<Entry extends { finding: Finding }>(entries: Entry[], evidence: Evidence): Entry[] {
  const targetsById = new Map(evidence.targets.map((target) => [target.id, target]));
  return entries.map((entry) => {
    const { finding } = entry;
    const sentences = formatOrigins(listFindingVariables(finding, evidence, targetsById.get(finding.target)));
    if (sentences.length === 0) return entry;
    return { ...entry, finding: { ...finding, message: [finding.message, ...sentences].join(' ') } };
  });
}
