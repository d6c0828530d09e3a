import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { buildSshCommand } from '../../engine/login/commands.ts';
import type { RuleContext } from '../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../model/fact.ts';
import type { HostInspection, HostListener } from '../../model/host.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { collapseWhitespace, formatList } from '../../util/text.ts';
import {
  buildCommentOutCommand,
  buildReloadCommand,
  buildRootCommand,
  createHostFix,
  findListeningUnit,
  listDirectives,
} from './fixes.ts';

export const listenerFindings = defineFindings({
  'sshd-not-running': defineFinding<{ port: number; unit?: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: () => 'sshd is not running.',
    formatMessage: ({ port, unit }) =>
      `Nothing on the host listens on port ${port}, and sshd listens on no other port.${unit ? ` Its unit is ${unit}.` : ''}`,
  }),
  'sshd-other-port': defineFinding<{ port: number; actualPorts: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ port, actualPorts }) => `sshd listens on port ${actualPorts}, not ${port}.`,
    formatMessage: ({ port, actualPorts }) =>
      `sshd listens on port ${actualPorts}, and nothing on the host listens on port ${port}.`,
  }),
  'sshd-other-address': defineFinding<{ port: number; addresses: string; setting: string }>({
    layer: 'tcp',
    severity: 'error',
    formatSummary: ({ addresses }) => `sshd listens only on ${addresses}.`,
    formatMessage: ({ port, addresses, setting }) =>
      `Port ${port} is bound only to ${addresses}, and the connection arrives at another address. See ${setting}.`,
  }),
  'sshd-config-invalid': defineFinding<{ output: string; isCause: boolean }>({
    layer: 'tcp',
    severity: 'error',
    getSeverity: ({ isCause }) => (isCause ? 'error' : 'warning'),
    formatSummary: ({ isCause }) =>
      `sshd ${isCause ? 'cannot start' : 'will fail at its next restart'}: its configuration is invalid.`,
    formatMessage: ({ output }) => `sshd -t fails on the host: ${collapseWhitespace(output)}`,
  }),
});

function buildStartCommands(inspection: HostInspection): string[] {
  const unit = findListeningUnit(inspection);
  if (!unit) return ['sudo mkdir -p /run/sshd', 'sudo /usr/sbin/sshd'];
  return [
    ...(unit.isMasked ? [buildRootCommand('systemctl', 'unmask', unit.name)] : []),
    ...(unit.isEnabled ? [] : [buildRootCommand('systemctl', 'enable', unit.name)]),
    buildRootCommand('systemctl', 'restart', unit.name),
  ];
}

/** Reports a failed `sshd -t`. `isCause`: no sshd is serving connections. */
export function checkConfigError(inspection: HostInspection, isCause: boolean): RawFinding[] {
  const output = getKnownValue(inspection.configError)?.output;
  if (!output) return [];
  const lineCommands = [...output.matchAll(/^(\/[^\s:]+):? line (\d+):/gm)].map(([, file = '', line]) =>
    buildCommentOutCommand({ file, line: Number(line) }),
  );
  const [action, commands] = output.includes('no hostkeys available')
    ? ['generate the missing host keys', ['sudo ssh-keygen -A']]
    : [`correct the configuration${lineCommands.length > 0 ? ', or comment out the invalid lines' : ''}`, lineCommands];
  const startCommands = isCause ? buildStartCommands(inspection) : [];
  const fix = createHostFix(action, [...new Set(commands), 'sudo sshd -t', ...startCommands]);
  return [listenerFindings.create('sshd-config-invalid', { output, isCause }, { fix })];
}

/** Checks whether `listener` may receive the connection. NAT hides a host's local address, so this errs toward yes. */
function mayReceiveConnection({ address }: HostListener, { target, instance }: RuleContext): boolean {
  // A tunnel or a proxy may end on the host itself.
  if (address === '*' || address === '::' || target.tunnelType === 'ssm' || target.proxy) return true;
  const host = getKnownValue(target.host)?.value ?? '';
  if (/^(127\.|::1$)/.test(address)) return /^(127\.|::1$|localhost$)/.test(host);
  const isIpv6 = instance && target.destination ? target.destination.kind === 'ipv6' : host.includes(':');
  return instance || host.includes(':') ? isIpv6 === address.includes(':') : true;
}

function createOtherAddressFinding(inspection: HostInspection, listeners: HostListener[]): RawFinding {
  const directives = listDirectives(inspection, 'listenaddress');
  const unit = findListeningUnit(inspection);
  const socket = unit?.name.endsWith('.socket') ? unit.name : undefined;
  const setting =
    directives.length > 0
      ? `ListenAddress at ${formatList(directives.map(formatSourceLocation))}`
      : socket
        ? `ListenStream in ${socket}`
        : 'ListenAddress and AddressFamily in sshd_config';
  const applyCommands = socket
    ? ['sudo systemctl daemon-reload', buildRootCommand('systemctl', 'restart', socket)]
    : [buildReloadCommand(inspection)];
  const commands = directives.length > 0 ? [...directives.map(buildCommentOutCommand), ...applyCommands] : [];
  const addresses = formatList([...new Set(listeners.map(({ address }) => address))]);
  return listenerFindings.create(
    'sshd-other-address',
    { port: inspection.request.port, addresses, setting },
    { fix: createHostFix('make sshd listen on every address', commands) },
  );
}

/** Explains why no process accepts the connection, if none does. */
export function checkListeners(context: RuleContext, inspection: HostInspection): RawFinding[] {
  const { listeners, units, request } = inspection;
  if (isMissing(listeners)) return [];
  const { port } = request;
  const portListeners = listeners.filter((listener) => listener.port === port);
  if (portListeners.some((listener) => mayReceiveConnection(listener, context))) return [];
  if (portListeners.length > 0) return [createOtherAddressFinding(inspection, portListeners)];
  // Without the units, a socket-activated sshd on another port cannot be ruled out.
  if (isMissing(units)) return [];
  const socketPorts = units.flatMap(({ isActive, ports }) => (isActive ? ports : []));
  // An sshd session listens on loopback for X11 and for remote forwarding.
  const sshdPorts = listeners.filter(({ address }) => !/^(127\.|::1$)/.test(address)).map((listener) => listener.port);
  const otherPorts = [...new Set([...socketPorts, ...sshdPorts])].filter((otherPort) => otherPort !== port);
  const [firstPort] = otherPorts;
  if (firstPort !== undefined) {
    const { target } = context;
    const fix = {
      summary: `Connect to port ${firstPort}, which the security group must also allow.`,
      commands: [buildSshCommand({ ...target, port: { ...target.port, value: firstPort } }, request.user, undefined)],
    };
    const actualPorts = formatList(otherPorts.map(String));
    return [listenerFindings.create('sshd-other-port', { port, actualPorts }, { fix })];
  }
  if (getKnownValue(inspection.configError)) return checkConfigError(inspection, true);
  const unit = findListeningUnit(inspection)?.name;
  const fix =
    !unit && isMissing(inspection.configError)
      ? createHostFix('install openssh-server and start sshd', [])
      : createHostFix('start sshd', buildStartCommands(inspection));
  return [listenerFindings.create('sshd-not-running', { port, unit }, { fix })];
}
