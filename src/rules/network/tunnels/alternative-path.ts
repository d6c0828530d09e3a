import { createManualFix, defineFinding, defineFindings } from '../../../engine/finding.ts';
import { buildAwsScopeFlags, buildSourceFlag, buildSshwhyCommand } from '../../../engine/login/commands.ts';
import { buildTunnelOption } from '../../../engine/login/ssh-arguments.ts';
import { defineRule, type TargetContext } from '../../../engine/rule.ts';
import type { InstanceContext, Prediction, RuleContext, RuleResult } from '../../../engine/rule-context.ts';
import { findConnectEndpoint, type TunnelType } from '../../../model/alternative-paths.ts';
import { SSH_PORT } from '../../../model/defaults.ts';
import { findDestinationInterface, listInstanceAddresses, listInstanceInterfaces } from '../../../model/destination.ts';
import type { Target } from '../../../model/evidence.ts';
import { getKnownValue } from '../../../model/fact.ts';
import { findImageUser } from '../../../model/images.ts';
import type { Instance } from '../../../model/instance.ts';
import { lookUpResource } from '../../../model/network.ts';
import { formatAwsOption } from '../../../util/aws-option.ts';
import { escapeUnprintable, formatList } from '../../../util/text.ts';
import { buildAlternativeSshCommand, findIdentityFile } from './command.ts';
import { getPrivateDestination } from './endpoint.ts';
import { predictByTunnelType } from './index.ts';

const findings = defineFindings({
  'other-way-open': defineFinding<{ pathDescription: string; requirements: string; otherPaths: string }>({
    layer: 'tcp',
    severity: 'note',
    formatSummary: ({ pathDescription }) => `The configuration allows SSH ${pathDescription}.`,
    formatMessage: ({ pathDescription, requirements, otherPaths }) =>
      [
        `This path is blocked, but the configuration allows SSH ${pathDescription}, with no change in AWS.`,
        requirements && `It needs ${requirements}.`,
        otherPaths && `It also allows SSH ${otherPaths}.`,
      ]
        .filter(Boolean)
        .join(' '),
  }),
});

/** What a connection must specify to take an alternative path. */
export type PathSelector =
  | { kind: 'address'; address: string }
  | { kind: 'jump-host'; instanceId: string }
  | { kind: 'tunnel'; tunnelType: TunnelType };

interface AlternativePath {
  selector: PathSelector;
  /** A phrase that completes "Connect …". */
  description: string;
  requirements?: string;
  command: string;
}

/** Each one costs a login, which may be denied. */
const MAX_TRIED_JUMP_HOSTS = 3;
const JUMP_PORT = { value: SSH_PORT, origin: { kind: 'default' } } as const;

function isPathOpen(context: InstanceContext, changes: Partial<Target>, acceptsUnknown: boolean = false): boolean {
  const { outcome } = predictByTunnelType({ ...context, target: { ...context.target, ...changes } });
  return outcome === 'allows' || (acceptsUnknown && outcome === 'unknown');
}

function findAddressPath(context: InstanceContext, family: 4 | 6): AlternativePath | undefined {
  const { network, instance, target } = context;
  if (target.via) return undefined;
  const openAddress = listInstanceAddresses(network, instance).find(
    ({ ip, destination }) =>
      ip !== getKnownValue(target.host)?.value &&
      (destination.kind === 'ipv6') === (family === 6) &&
      isPathOpen(context, { destination }),
  );
  const requirements = family === 6 ? 'IPv6 on your own network' : undefined;
  return (
    openAddress && {
      selector: { kind: 'address', address: openAddress.ip },
      description: `to ${openAddress.ip}`,
      requirements,
      command: buildAlternativeSshCommand(context, openAddress.ip),
    }
  );
}

function buildTunnelCommand(context: InstanceContext, tunnelType: TunnelType, awsFlags: string[] = []): string {
  return buildAlternativeSshCommand(
    context,
    context.instance.id,
    buildTunnelOption(tunnelType, [...awsFlags, ...buildAwsScopeFlags(context.target)]),
  );
}

/**
 * Drops all other instances and interfaces. Evaluating an endpoint copies these tables, which would make a scan
 * quadratic.
 */
function restrictToInstance(context: InstanceContext): InstanceContext {
  const { network, instance } = context;
  const interfaces = {
    items: Object.fromEntries(listInstanceInterfaces(network, instance).map((nic) => [nic.id, nic])),
  };
  return { ...context, network: { ...network, interfaces, instances: { items: { [instance.id]: instance } } } };
}

function findEndpointPath(context: InstanceContext, acceptsUnknown: boolean = false): AlternativePath | undefined {
  const id = getKnownValue(findConnectEndpoint(context.network, context.instance.id))?.id;
  // Given an instance ID, the AWS CLI connects to the primary private IP.
  if (!id || !isPathOpen(restrictToInstance(context), { tunnelType: 'eice', destination: null }, acceptsUnknown))
    return undefined;
  return {
    selector: { kind: 'tunnel', tunnelType: 'eice' },
    description: `through the Instance Connect Endpoint ${id}`,
    requirements: 'AWS CLI v2, and the permission ec2-instance-connect:OpenTunnel',
    command: buildTunnelCommand(context, 'eice', formatAwsOption('instance-connect-endpoint-id', id)),
  };
}

function findSystemsManagerPath(context: InstanceContext): AlternativePath | undefined {
  if (!getKnownValue(context.instance.systemsManager) || !isPathOpen(context, { tunnelType: 'ssm' })) return undefined;
  return {
    selector: { kind: 'tunnel', tunnelType: 'ssm' },
    description: 'through Systems Manager',
    requirements: "the AWS CLI's Session Manager plugin, and the permission ssm:StartSession",
    command: buildTunnelCommand(context, 'ssm'),
  };
}

function buildJumpHostPath(
  context: InstanceContext,
  jump: Instance,
  acceptsUnknown: boolean,
): AlternativePath | undefined {
  const { network, instance } = context;
  const jumpAddress = listInstanceAddresses(network, jump).find(({ destination }) => destination.kind === 'public');
  const destination = getPrivateDestination(context);
  const nic = findDestinationInterface(network, destination);
  const privateIp = destination && getKnownValue(nic?.addresses[destination.addressIndex]?.privateIp);
  const source = { value: { kind: 'instance', instanceId: jump.id }, origin: { kind: 'jump-host' } } as const;
  if (!jumpAddress || !privateIp) return undefined;
  const jumpTarget = { instanceId: jump.id, destination: jumpAddress.destination, port: JUMP_PORT };
  if (
    !isPathOpen({ ...context, instance: jump }, jumpTarget, acceptsUnknown) ||
    !isPathOpen(context, { source, destination }, acceptsUnknown)
  )
    return undefined;

  const user = getKnownValue(findImageUser(jump.image))?.user;
  const keyPairName = getKnownValue(jump.keyName);
  // `ssh -J` does not use the `-i` key for the jump host.
  const identity = keyPairName && keyPairName === instance.keyName ? findIdentityFile(context) : undefined;
  const keyHint = keyPairName && !identity ? `, with the key of key pair "${keyPairName}" in your agent` : '';
  return {
    selector: { kind: 'jump-host', instanceId: jump.id },
    description: `through ${jump.id}${jump.name ? ` (${jump.name})` : ''} as a jump host`,
    requirements: `a login on the jump host${user ? '' : ', whose user name is unknown'}${keyHint}`,
    command: buildAlternativeSshCommand(context, privateIp, [], [{ user, host: jumpAddress.ip, identity }]),
  };
}

function* listJumpHostPaths(context: InstanceContext, acceptsUnknown: boolean = false): Generator<AlternativePath> {
  const { network, instance, target } = context;
  if (target.via) return;
  const candidates = (target.jumpCandidates ?? []).flatMap(
    (id) => getKnownValue(lookUpResource(network.instances, id)) ?? [],
  );
  const rankByKeyPair = ({ keyName }: Instance): number => Number(keyName !== instance.keyName);
  for (const jump of candidates.toSorted((left, right) => rankByKeyPair(left) - rankByKeyPair(right))) {
    const openPath = buildJumpHostPath(context, jump, acceptsUnknown);
    if (openPath) yield openPath;
  }
}

/** Lists the paths for `connect` to try, in order. A path that depends on a missing fact is included. */
export function listCandidatePaths(context: InstanceContext): PathSelector[] {
  if (context.instance.state !== 'running') return [];
  return [
    findAddressPath(context, 4),
    ...listJumpHostPaths(context, true).take(MAX_TRIED_JUMP_HOSTS),
    findEndpointPath(context, true),
    findSystemsManagerPath(context),
    findAddressPath(context, 6),
  ].flatMap((path) => path?.selector ?? []);
}

/**
 * Checks whether to look for an alternative path. None helps if the instance is not running, and a tunnel or proxy is
 * the user's explicit choice.
 */
export function needsAlternativePath({ instance, target }: RuleContext, { outcome }: Prediction): boolean {
  return outcome === 'blocks' && instance?.state === 'running' && !target.tunnelType && !target.proxy && !target.isJump;
}

/** Builds the `sshwhy connect` command, which finds the open path to `context.instance` by itself. */
export function buildConnectCommand(context: InstanceContext): string | undefined {
  const { target, instance, iac } = context;
  if (iac?.isPreflight || target.isJump) return undefined;
  // An explicit -J would restrict `connect` to the blocked path.
  const overrides = { id: instance.id, host: null, sshAlias: undefined, client: undefined, jumpHosts: undefined };
  const identity = findIdentityFile(context);
  const command = buildSshwhyCommand({ ...target, ...overrides }, target.user?.value, identity, [
    'connect',
    ...buildSourceFlag(target),
  ]);
  return escapeUnprintable(command) === command ? command : undefined;
}

/** Reports the alternative paths that are known to be open, simplest first. */
export function checkAlternativePaths(context: RuleContext, prediction: Prediction): RuleResult {
  const { instance } = context;
  if (!instance || !needsAlternativePath(context, prediction)) return { findings: [], steps: [] };
  const instanceContext = { ...context, instance };
  const paths = [
    findAddressPath(instanceContext, 4),
    findEndpointPath(instanceContext),
    findSystemsManagerPath(instanceContext),
    ...listJumpHostPaths(instanceContext).take(1),
    findAddressPath(instanceContext, 6),
  ];
  const [firstPath, ...remainingPaths] = paths.flatMap((path) => path ?? []);
  if (!firstPath) return { findings: [], steps: [] };
  const args = {
    pathDescription: firstPath.description,
    requirements: firstPath.requirements ?? '',
    otherPaths: formatList(remainingPaths.map(({ description }) => description)),
  };
  const fix = { summary: `Connect ${firstPath.description}.`, commands: [firstPath.command], verified: true };
  const note = findings.create('other-way-open', args, { resource: instance.id, fix });
  return { findings: [{ ...note, connectCommand: buildConnectCommand(instanceContext) }], steps: [] };
}

/** Reports an open Instance Connect Endpoint for logins after the apply. A provisioner cannot use one. */
function checkConfiguredEndpoint(context: TargetContext): RuleResult {
  const { network, instance, target, prediction } = context;
  const isBlocked = prediction.outcome === 'blocks' && target.connection?.role === 'described';
  const connectEndpoint = instance && isBlocked ? getKnownValue(findConnectEndpoint(network, instance.id)) : undefined;
  const endpointContext: RuleContext = { ...context, target: { ...target, tunnelType: 'eice', destination: null } };
  if (!connectEndpoint || predictByTunnelType(endpointContext).outcome !== 'allows') return { findings: [], steps: [] };
  const args = {
    pathDescription: `through the Instance Connect Endpoint ${connectEndpoint.id}`,
    requirements: '',
    otherPaths: '',
  };
  const fix = createManualFix('After the apply, connect with sshwhy --via eice.');
  const details = { resource: connectEndpoint.id, location: connectEndpoint.location, fix };
  return { findings: [findings.create('other-way-open', args, details)], steps: [] };
}

export const alternativePathRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate: (context) => checkAlternativePaths(context, context.prediction),
});

export const configuredEndpointRule = defineRule({
  scope: 'target',
  modes: ['preflight'],
  findings: [findings],
  evaluate: checkConfiguredEndpoint,
});
