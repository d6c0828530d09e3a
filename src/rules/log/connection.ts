import ipaddr from 'ipaddr.js';
import type { LogEndpoint, LoggedFailure, LogTool } from '../../model/log.ts';
import type { Context } from '../../model/report.ts';

export const TOOL_NAMES: Record<LogTool, string> = {
  terraform: 'Terraform',
  packer: 'Packer',
  ansible: 'Ansible',
  ssh: 'ssh',
};

export interface LoggedConnection extends LogEndpoint {
  /** The address in the error message, if it differs from `host`. */
  attemptedHost?: string;
  bastion?: LogEndpoint;
}

function normalizeHost(host: string): string {
  return ipaddr.isValid(host) ? ipaddr.process(host).toString() : host.toLowerCase();
}

/** Merges the connection settings that the tool logged with the endpoint in its error message. */
export function resolveLoggedConnection({ host, port, user, bastion, parsedError }: LoggedFailure): LoggedConnection {
  if (parsedError.isAtBastion) {
    const bastionEndpoint = { host: bastion?.host ?? parsedError.host, port: parsedError.port ?? bastion?.port };
    return { host, port, user, bastion: { ...bastionEndpoint, user: bastion?.user ?? parsedError.user } };
  }
  const isHostDifferent = host && parsedError.host && normalizeHost(host) !== normalizeHost(parsedError.host);
  return {
    host: host ?? parsedError.host,
    port: parsedError.port ?? port,
    user: parsedError.user ?? user,
    attemptedHost: isHostDifferent ? parsedError.host : undefined,
    bastion,
  };
}

/** Formats an endpoint as `user@host:port`, the syntax of `ssh -J`. */
export function formatEndpoint({ user, host = '', port }: LogEndpoint): string {
  return `${user ? `${user}@` : ''}${host.includes(':') ? `[${host}]` : host}${port ? `:${port}` : ''}`;
}

export function getLogTargetId(failure: LoggedFailure): string {
  return failure.resource ?? resolveLoggedConnection(failure).host ?? TOOL_NAMES[failure.tool];
}

export function buildLogTargetContext(failure: LoggedFailure): Context {
  const { host, user, attemptedHost, port, bastion } = resolveLoggedConnection(failure);
  const values = {
    host,
    user,
    dialled: attemptedHost,
    port: port?.toString(),
    resource: failure.resource,
    bastion: bastion?.host && formatEndpoint(bastion),
  } satisfies Partial<Record<keyof Context, string>>;
  return Object.fromEntries(
    Object.entries(values).flatMap(([name, value]) => (value ? [[name, { value, origin: 'the log' }]] : [])),
  );
}
