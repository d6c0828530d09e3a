import { join } from 'shlex';
import { createManualFix, type FixProposal, type RawFinding } from '../../../engine/finding.ts';
import { buildAwsScopeFlags } from '../../../engine/login/commands.ts';
import { buildFlow } from '../../../engine/reachability/flow.ts';
import { listSecurityGroupMembers } from '../../../engine/reachability/indexes.ts';
import { coversPort } from '../../../engine/reachability/rules.ts';
import { defineRule, type TargetContext } from '../../../engine/rule.ts';
import type { InstanceContext, RuleContext } from '../../../engine/rule-context.ts';
import { findConnectEndpoint } from '../../../model/alternative-paths.ts';
import { SSH_PORT } from '../../../model/defaults.ts';
import { findDestinationInterface, listInstanceAddresses } from '../../../model/destination.ts';
import { getKnownValue } from '../../../model/fact.ts';
import type { Instance } from '../../../model/instance.ts';
import { getInstanceLabel } from '../../../model/instance.ts';
import { lookUpResource, type NetworkInterface } from '../../../model/network.ts';
import { PATH_LAYERS } from '../../../model/report.ts';
import { findPrivateReason, type PrivateReason } from '../private-design.ts';
import { buildConnectCommand, checkAlternativePaths } from './alternative-path.ts';
import { buildEndpointCreationFix, ENDPOINT_PORTS } from './endpoint.ts';

/** Each candidate costs two path evaluations for each instance of a scan. */
const MAX_JUMP_HOSTS = 3;
const EXPECTED_BLOCKER = 'This is expected for a private instance, and needs no change.';

function formatPrivateReason(reason: PrivateReason, port: number): string {
  return reason === 'private-subnet'
    ? 'its subnet has no route to an internet gateway'
    : `its security groups allow no public source on port ${port}`;
}

function isProvisionerPreflight({ iac, target }: RuleContext): boolean {
  return Boolean(iac?.isPreflight) && target.connection?.role !== 'described';
}

/** Lists the running instances with a public IP whose security group an SSH rule of `nic` references. */
function listReferencedJumpHosts({ network, target }: InstanceContext, nic: NetworkInterface): Instance[] {
  const groupIds = getKnownValue(nic.securityGroupIds) ?? [];
  const referencedIds = groupIds
    .flatMap((groupId) => getKnownValue(lookUpResource(network.securityGroups, groupId))?.ingress ?? [])
    .filter((rule) => coversPort(rule, target.port.value))
    .flatMap(({ peer }) => ('kind' in peer && peer.kind === 'group' && !groupIds.includes(peer.id) ? peer.id : []));
  return referencedIds
    .values()
    .flatMap((groupId) => listSecurityGroupMembers(network.interfaces, groupId))
    .filter(({ addresses }) => addresses.some((address) => getKnownValue(address.public)))
    .map(({ instanceId }) => getKnownValue(lookUpResource(network.instances, instanceId ?? '')))
    .filter((instance): instance is Instance => instance?.state === 'running')
    .take(MAX_JUMP_HOSTS)
    .toArray();
}

/** Adds the command that diagnoses the instance with `flags`. */
function buildDiagnosisFix({ instance, target }: InstanceContext, summary: string, flags: string[] = []): FixProposal {
  const portFlags = target.port.value === SSH_PORT ? [] : ['--port', String(target.port.value)];
  return { summary, commands: [join(['sshwhy', instance.id, ...flags, ...portFlags, ...buildAwsScopeFlags(target)])] };
}

/** Builds the fix when no private path is known to be open: check an existing one, or create the least exposed one. */
function buildFallbackFix(instanceContext: InstanceContext, jumpHosts: Instance[], isScan: boolean): FixProposal {
  const { network, instance, target } = instanceContext;
  const port = target.port.value;
  if (target.connection?.command) return createManualFix('Connect to the private IP, through a jump host (ProxyJump).');
  if (isProvisionerPreflight(instanceContext)) {
    return createManualFix(
      'Set host to the private IP and bastion_host to a jump host, or move the commands to user data.',
    );
  }
  if (target.isJump) return createManualFix('Use a jump host that has a public IP, or add one before this one.');
  const [jumpHost] = jumpHosts;
  const jumpIp = listInstanceAddresses(network, jumpHost).find(({ destination }) => destination.kind === 'public')?.ip;
  if (jumpHost && jumpIp && !instanceContext.iac?.isPreflight) {
    const summary = `Connect through ${jumpHost.id}, which its security group allows as a jump host. This command checks that path.`;
    return buildDiagnosisFix(instanceContext, summary, ['-J', jumpIp]);
  }
  if (jumpHost) return createManualFix(`After the apply, connect through ${jumpHost.id} as a jump host, with -J.`);
  if (isScan) {
    const summary = `Connect through a jump host, an Instance Connect Endpoint or Session Manager. This command finds the path to ${getInstanceLabel(instance)}.`;
    return buildDiagnosisFix(instanceContext, summary);
  }
  if (!ENDPOINT_PORTS.includes(port)) {
    return createManualFix(
      'Connect through Session Manager with --via ssm, which needs no inbound rule, or a jump host with -J.',
    );
  }
  const endpoint = findConnectEndpoint(network, instance.id);
  if (endpoint === null) {
    const summary = `Create an EC2 Instance Connect Endpoint, allow TCP ${port} from its security group, then connect with --via eice. It needs no public IP, and IAM controls access.`;
    return { ...buildEndpointCreationFix(instanceContext), summary };
  }
  const endpointId = getKnownValue(endpoint)?.id;
  if (!endpointId) {
    return createManualFix(
      'Connect through a jump host with -J, Session Manager with --via ssm, or an Instance Connect Endpoint with --via eice. If none exists, create the endpoint: it needs no public IP.',
    );
  }
  const summary = `Connect through the Instance Connect Endpoint ${endpointId}.`;
  if (instanceContext.iac?.isPreflight)
    return createManualFix(`${summary} Its security group must be able to reach port ${port}.`);
  return buildDiagnosisFix(instanceContext, `${summary} This command shows what blocks that path.`, ['--via', 'eice']);
}

function isOpenPathNote({ code }: RawFinding): boolean {
  return code === 'other-way-open';
}

/** A scan and a snapshot do not look up `jumpCandidates`, but may contain the jump hosts. */
function findOpenJumpHostFix(instanceContext: InstanceContext, jumpHosts: Instance[]): FixProposal | undefined {
  if (instanceContext.iac?.isPreflight || jumpHosts.length === 0) return undefined;
  const target = { ...instanceContext.target, jumpCandidates: jumpHosts.map(({ id }) => id) };
  return checkAlternativePaths({ ...instanceContext, target }, { outcome: 'blocks', findings: [], steps: [] })
    .findings[0]?.fix;
}

/** Names `sshwhy connect`, which takes the same path as the ssh command of `fix`. */
function addConnectCommand(fix: FixProposal, context: InstanceContext): FixProposal {
  const command = buildConnectCommand(context);
  return command ? { ...fix, summary: `${fix.summary} Run \`${command}\`, or ssh itself:` } : fix;
}

/**
 * For an instance that is private by design, replaces the fixes that would open the direct path with one fix: a private
 * path. Codes and severities do not change, so neither does the verdict.
 */
function applyPrivateDesign(rawFindings: RawFinding[], context: TargetContext): RawFinding[] {
  const { network, instance, target, prediction, mode } = context;
  const { destination } = target;
  const pathFindings = prediction.findings.filter(({ layer }) => PATH_LAYERS.includes(layer));
  const firstError = pathFindings.find(({ severity }) => severity === 'error');
  const nic = findDestinationInterface(network, destination);
  if (!firstError || !instance || !destination || !nic || target.tunnelType || destination.kind === 'private')
    return rawFindings;
  const port = target.port.value;
  const isIpv6 = destination.kind === 'ipv6';
  const requireExplicit = isProvisionerPreflight(context);
  const reason = findPrivateReason({ ...context, instance, nic, port, isIpv6, requireExplicit });
  if (!reason || (isIpv6 && buildFlow(context, destination, nic).source.isInternal)) return rawFindings;

  const instanceContext = { ...context, instance };
  const jumpHosts = listReferencedJumpHosts(instanceContext, nic);
  const openPathFix = rawFindings.find(isOpenPathNote)?.fix ?? findOpenJumpHostFix(instanceContext, jumpHosts);
  const headline = `${getInstanceLabel(instance)} is private by design`;
  const rewriteFinding = (rawFinding: RawFinding): RawFinding => {
    if (rawFinding === firstError) {
      return {
        ...rawFinding,
        byDesign: true,
        summary: `${headline}. ${openPathFix?.summary ?? 'It needs a jump host or a tunnel.'}`,
        message: `${headline}: ${formatPrivateReason(reason, port)}. ${rawFinding.message}`,
        fix:
          (openPathFix && addConnectCommand(openPathFix, instanceContext)) ??
          buildFallbackFix(instanceContext, jumpHosts, mode === 'scan'),
      };
    }
    if (pathFindings.includes(rawFinding) && rawFinding.severity !== 'note') {
      return { ...rawFinding, byDesign: true, message: `${rawFinding.message} ${EXPECTED_BLOCKER}`, fix: undefined };
    }
    return isOpenPathNote(rawFinding) ? { ...rawFinding, fix: undefined } : rawFinding;
  };
  // `no-public-address-yet` suggests an Elastic IP.
  return rawFindings.filter(({ code }) => code !== 'no-public-address-yet').map(rewriteFinding);
}

export const privateInstanceRule = defineRule({
  scope: 'target',
  modes: ['live', 'preflight', 'scan'],
  findings: [],
  postprocess: applyPrivateDesign,
});
