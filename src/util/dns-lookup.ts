import type { LookupAddress, LookupOptions } from 'node:dns';
import { lookup as lookUpInProcess, Resolver } from 'node:dns/promises';
import type { LookupFunction } from 'node:net';

// getaddrinfo cannot be canceled, and Node cannot exit until it returns. With an unresponsive DNS server, that is long
// after --timeout or Ctrl-C. It therefore runs in this process only if the server responds, and otherwise in a
// subprocess.

/** Most responses arrive sooner, and a slower one only costs starting a subprocess. */
const RESOLVER_PROBE_TIMEOUT_MS = 200;
const LOOKUP_SCRIPT = `require('dns').lookup(...JSON.parse(process.argv[1]), (error, found) =>
  console.log(JSON.stringify({ found, error: error && { ...error, message: error.message } })))`;

/** Lets retries and parallel connections share one lookup, and so one subprocess. */
const pendingLookups = new Map<string, Promise<LookupAddress[]>>();

/**
 * Checks whether the DNS server responds in time. An error response counts, since `name` may be in the hosts file or a
 * VPN's DNS.
 */
async function isResolverResponsive(name: string): Promise<boolean> {
  const resolver = new Resolver();
  const timer = setTimeout(() => setImmediate(() => resolver.cancel()), RESOLVER_PROBE_TIMEOUT_MS);
  const errorCode = await resolver.resolve4(name).then(
    () => undefined,
    ({ code }: NodeJS.ErrnoException) => code,
  );
  clearTimeout(timer);
  return errorCode !== 'ECANCELLED';
}

async function runLookup(name: string, options: LookupOptions & { all: true }): Promise<LookupAddress[]> {
  if (name === 'localhost' || (await isResolverResponsive(name))) return lookUpInProcess(name, options);
  const { runSubprocess } = await import('./subprocess.ts');
  const { status, stdout } = await runSubprocess(process.execPath, [
    '-e',
    LOOKUP_SCRIPT,
    JSON.stringify([name, options]),
  ]);
  const responseJson = status === 0 && /^\{"(found|error)".*/m.exec(stdout.toString())?.[0];
  if (!responseJson) return lookUpInProcess(name, options);
  const { found: addresses, error } = JSON.parse(responseJson);
  if (error) throw Object.assign(new Error(), error);
  return addresses;
}

/** Resolves `name` like `dns.lookup` with `all`, but never delays the exit of this process. */
export function resolveHostName(name: string, { family, hints }: LookupOptions = {}): Promise<LookupAddress[]> {
  const key = `${name} ${family} ${hints}`;
  return pendingLookups.getOrInsertComputed(key, () =>
    runLookup(name, { family, hints, all: true }).finally(() => pendingLookups.delete(key)),
  );
}

/** Adapts `resolveHostName` to the `lookup` option of a socket or an HTTP agent. */
export const lookUpHost: LookupFunction = (name, options, callback) => {
  resolveHostName(name, options).then(
    (addresses) =>
      options.all ? callback(null, addresses) : callback(null, addresses[0]?.address ?? '', addresses[0]?.family),
    (error: NodeJS.ErrnoException) => callback(error, []),
  );
};
