import type { ForwardIssue } from '../../../model/setting-issue.ts';
import type { EffectiveSshConfig } from './effective-config.ts';

export interface PortForward {
  keyword: ForwardIssue['keyword'];
  /** As `ssh -G` prints it. */
  listener: string;
  /** Absent for a Unix socket. */
  port?: number;
  /** Absent when ssh_config does not specify one. */
  bindAddress?: string;
}

/** The ssh_config settings that can make `ssh` fail even though authentication succeeds. */
export interface SessionSettings {
  /** With its tokens unexpanded, since AWS may yet supply the user and the address. */
  controlPath?: string;
  /** ssh listens on `controlPath` unless it reuses a master. */
  createsMaster: boolean;
  reusesMaster: boolean;
  /** Empty without `ExitOnForwardFailure`, where a failed forward is only a warning. */
  requiredForwards: PortForward[];
  gatewayPorts: boolean;
  unlinksSockets: boolean;
  remoteCommand?: string;
}

const FORWARD_KEYWORDS = ['LocalForward', 'DynamicForward', 'RemoteForward'] as const;

function parseForward(keyword: PortForward['keyword'], value: string): PortForward {
  const [match, bindAddress, port] = /^(?:\[([^\]]*)\]:)?(\d+)(?= |$)/.exec(value) ?? [];
  if (match) return { keyword, listener: match, port: Number(port), bindAddress };
  return { keyword, listener: keyword === 'DynamicForward' ? value : value.replace(/ \S+$/, '') };
}

function parseControlPath({ values, lines }: EffectiveSshConfig): string | undefined {
  const expandedPath = values.get('controlpath')?.[0];
  if (expandedPath === undefined || expandedPath === 'none') return undefined;
  const argument = lines.find(({ keyword }) => keyword === 'controlpath')?.argument ?? '';
  const [, quotedPath, barePath] = /^(?:"([^"\\]+)"|([^\s"'\\]+))(?:\s+#.*)?$/.exec(argument) ?? [];
  // ssh expands `~user`, but `expandPathTokens` does not.
  const template = /^~[^/]/.test(quotedPath ?? barePath ?? '') ? undefined : (quotedPath ?? barePath);
  return template ?? expandedPath.replaceAll('%', '%%');
}

export function parseSessionSettings(config: EffectiveSshConfig): SessionSettings {
  const getValue = (keyword: string): string | undefined => config.values.get(keyword)?.[0];
  const controlMaster = getValue('controlmaster') ?? 'false';
  const forwards = FORWARD_KEYWORDS.flatMap((keyword) =>
    (config.values.get(keyword.toLowerCase()) ?? []).map((value) => parseForward(keyword, value)),
  );
  const remoteCommand = getValue('remotecommand');
  const runsCommand = (getValue('sessiontype') ?? 'default') === 'default' && remoteCommand !== 'none';
  return {
    controlPath: parseControlPath(config),
    createsMaster: !['false', 'no'].includes(controlMaster),
    reusesMaster: !['true', 'yes', 'ask'].includes(controlMaster),
    requiredForwards: getValue('exitonforwardfailure') === 'yes' ? forwards : [],
    gatewayPorts: getValue('gatewayports') === 'yes',
    unlinksSockets: getValue('streamlocalbindunlink') === 'yes',
    remoteCommand: runsCommand ? remoteCommand : undefined,
  };
}
