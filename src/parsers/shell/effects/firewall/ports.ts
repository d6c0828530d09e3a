import { ALL_PORTS, type PortSet } from '../../../../model/ports.ts';
import type { FirewallAction } from '../../../../model/user-data-commands.ts';

/** The action of a command that definitely removes a block. */
export const ALLOW_ALL_PORTS: FirewallAction = { action: 'allow', ports: ALL_PORTS, isPrepended: true };
/** The action of a command that cannot be analyzed, and so may open any port. */
export const POSSIBLY_ALLOW_ALL_PORTS: FirewallAction = { ...ALLOW_ALL_PORTS, isUnparsed: true };

const SERVICE_PORTS: [RegExp, string][] = [
  [/^(open)?ssh(\/tcp)?$/i, '22'],
  [/^(https?|www|nginx|apache)\b/i, '80,443'],
];

/** Returns the literal IPv4 source to which the iptables, ufw, nftables or firewalld `rule` is limited. */
export function findSourceCidr(rule: string): string | undefined {
  const [, address, prefix = '/32'] =
    /(?<!! )(?:-s|--source|from|saddr|source address)[ =]"?((?:\d{1,3}\.){3}\d{1,3})(\/\d{1,2})?(?=[" ]|$)/.exec(
      rule,
    ) ?? [];
  return address && address + prefix;
}

/** Parses `22`, `22/tcp`, `80,443`, `2000:3000` or a service name. Returns `undefined` when the ports are unknown. */
export function parseFirewallPorts(text: string | undefined): PortSet | undefined {
  if (text === undefined) return undefined;
  if (text.endsWith('/udp')) return [];
  const list = SERVICE_PORTS.find(([name]) => name.test(text))?.[1] ?? text.replace(/\/tcp$/, '');
  if (!/^\d+([:-]\d+)?(,\d+([:-]\d+)?)*$/.test(list)) return undefined;
  return list.split(',').map((range) => {
    const [from = 0, to = from] = range.split(/[:-]/).map(Number);
    return { from, to };
  });
}
