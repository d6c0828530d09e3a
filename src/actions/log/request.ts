import ipaddr from 'ipaddr.js';
import type { Sourced } from '../../model/fact.ts';
import type { LoggedFailure } from '../../model/log.ts';
import { formatEndpoint, resolveLoggedConnection } from '../../rules/log/connection.ts';
import type { LiveRequest } from '../diagnose/request.ts';

/** Address ranges that contain no SSH hosts. The instance metadata service is link-local. */
const NON_HOST_RANGES = ['linkLocal', 'unspecified', 'multicast', 'broadcast'];
const METADATA_HOST = /^(?:fd00:ec2::|instance-data\b|metadata\.google\.internal)/i;

/** The command-line options, which override the values in the log. */
export type LiveCheckOptions = Omit<LiveRequest, 'target'>;

function isConnectable(host: string | undefined): host is string {
  if (!host || METADATA_HOST.test(host)) return false;
  return !ipaddr.isValid(host) || !NON_HOST_RANGES.includes(ipaddr.process(host).range());
}

function toLogSourced<T>(value: T | undefined): Sourced<T> | undefined {
  return value === undefined ? undefined : { value, origin: { kind: 'log' } };
}

/**
 * Builds the request that retries the connection of `failure`. Returns `undefined` if the log names no connectable
 * host.
 */
export function buildRetryRequest(failure: LoggedFailure, options: LiveCheckOptions): LiveRequest | undefined {
  const { host, attemptedHost, user, port, bastion } = resolveLoggedConnection(failure);
  // ssh_config and known_hosts are matched against the name that ssh was given.
  const target = failure.tool === 'ssh' ? host : (attemptedHost ?? host);
  // Packer logs its Session Manager tunnel as localhost, without the port.
  if (failure.tool === 'packer' && target === 'localhost' && options.port === undefined) return undefined;
  if (failure.isInPacker && (target === 'default' || target === '127.0.0.1')) return undefined;
  const needsBastion = bastion && options.jump === undefined;
  if (!isConnectable(target) || (needsBastion && !isConnectable(bastion.host))) return undefined;
  return {
    ...options,
    target,
    declared: { user: toLogSourced(user), port: toLogSourced(port) },
    jump: needsBastion ? formatEndpoint(bastion) : options.jump,
    client: selectSshClient(failure, options),
    // Packer does not read ssh_config.
    sshConfig: options.sshConfig ?? (failure.tool === 'packer' && !options.client ? 'none' : undefined),
  };
}

export function selectSshClient(
  { tool }: LoggedFailure,
  { client, sshConfig }: LiveCheckOptions,
): LiveRequest['client'] {
  return client ?? (tool === 'terraform' && sshConfig === undefined ? 'terraform' : 'openssh');
}
