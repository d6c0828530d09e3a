import type { Evidence } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { LoggedAttempt } from '../../model/log.ts';
import { lookUpResource, type RouteTargetKind } from '../../model/network.ts';
import { AWS_LAYERS, type Finding, type Layer, type Report } from '../../model/report.ts';
import { computeVerdict, pickWorseVerdict } from '../../model/verdict.ts';
import { isPrivateHost, PACKER_PUBLIC_IP_FIX } from './hints.ts';

const PORT_LAYERS: Layer[] = ['nacl', 'security-group'];
const PRIVATE_ADDRESS_CODES = ['private-address', 'no-public-address'];
/** The run itself causes these states, by launching the instance or by cleaning up. */
const TRANSIENT_CODES = ['instance-pending', 'instance-terminated'];
/** A rule for any other single port may be for sshd. */
const WELL_KNOWN_PORTS = [22, 80, 443, 3000, 3306, 3389, 5432, 8080, 8443];
const INTERNET_ROUTE_KINDS: (RouteTargetKind | undefined)[] = [
  'local',
  'internet-gateway',
  'nat-gateway',
  'egress-only-gateway',
  'endpoint',
];

export function hasTransientState({ findings }: Report): boolean {
  return findings.some(({ code }) => TRANSIENT_CODES.includes(code));
}

/** Lists the findings of `report` that explain why a connection gets no response, however long the run waits. */
export function listEarlyCauses({ findings }: Report): Finding[] {
  return findings.filter(
    ({ code, layer, severity, undecided }) =>
      AWS_LAYERS.includes(layer) && (severity === 'error' || (undecided && code === 'private-address')),
  );
}

/** Lists the predictions in `report` that the logged user is not the AMI's. Terraform retries a denied login too. */
export function listUserMismatches({ findings }: Report): Finding[] {
  return findings.filter(({ code, ignored }) => code === 'user-mismatch' && !ignored);
}

function hasUnusualPort({ network }: Evidence): boolean {
  return Object.values(network.securityGroups.items).some((group) =>
    getKnownValue(group)?.ingress.some((rule) => {
      const ports = getKnownValue(rule.ports);
      return ports && ports.from > 0 && ports.from === ports.to && !WELL_KNOWN_PORTS.includes(ports.from);
    }),
  );
}

function hasPrivateRoute({ network }: Evidence): boolean {
  return Object.values(network.routeTables.items).some((table) =>
    getKnownValue(table)?.routes.some(({ target }) => !INTERNET_ROUTE_KINDS.includes(getKnownValue(target)?.kind)),
  );
}

/**
 * Returns the condition under which `cause` does not apply to `connection`, if `evidence` makes that plausible. The
 * log omits Terraform's port, and Packer's bastion.
 */
export function findCaveat(
  cause: Finding,
  { tool, host = '', port, bastion }: LoggedAttempt,
  evidence: Evidence,
): string | undefined {
  const target = evidence.targets.find(({ id }) => id === cause.target);
  if (cause.code === 'user-mismatch') {
    const instance = getKnownValue(lookUpResource(evidence.network.instances, cause.target));
    return instance?.userData === null ? undefined : 'unless the user data creates that user';
  }
  // Jump hosts are searched for only if the path is proven to be blocked.
  const mayHaveBastion = cause.undecided || target?.jumpCandidates !== undefined;
  if (tool === 'packer' && !bastion && isPrivateHost(host) && mayHaveBastion)
    return 'unless the build uses a bastion or a proxy';
  if (PRIVATE_ADDRESS_CODES.includes(cause.code) && hasPrivateRoute(evidence))
    return 'unless this machine has a private path to the VPC';
  const isPortKnown = port !== undefined && (!bastion || bastion.port !== undefined);
  return !isPortKnown && PORT_LAYERS.includes(cause.layer) && hasUnusualPort(evidence)
    ? 'unless sshd listens on a port other than 22'
    : undefined;
}

/** Replaces the fix for a missing public IP: Packer has chosen its address, so an Elastic IP would not help. */
export function adaptFixesToTool(report: Report, { tool }: LoggedAttempt): Report {
  if (tool !== 'packer') return report;
  const fix = { summary: `In the template, ${PACKER_PUBLIC_IP_FIX}.`, commands: [], verified: false };
  const findings = report.findings.map((finding) =>
    finding.code === 'no-public-address' ? { ...finding, fix } : finding,
  );
  return { ...report, findings };
}

/** Reduces `report`, of a diagnosis without a connection, to the network. */
export function toEarlyReport(report: Report): Report {
  const findings = report.findings.filter(({ layer }) => AWS_LAYERS.includes(layer));
  const computeUntestedVerdict = (subset: Finding[]): Report['verdict'] =>
    pickWorseVerdict(computeVerdict(subset), 'unknown');
  return {
    ...report,
    verdict: computeUntestedVerdict(findings),
    summary: listEarlyCauses(report)[0]?.message ?? 'No blocker was found in the AWS configuration.',
    targets: report.targets.map((target) => {
      const { key: _key, user: _user, ...context } = target.context;
      return {
        ...target,
        context,
        checks: { ...target.checks, login: 'not-checked' },
        verdict: computeUntestedVerdict(findings.filter((finding) => finding.target === target.id)),
        path: target.path.filter(({ layer }) => AWS_LAYERS.includes(layer)),
      };
    }),
    findings,
    assumptions: [],
  };
}
