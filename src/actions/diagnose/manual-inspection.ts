// The host inspection without Systems Manager: the user runs the script, and supplies its output.
import { createReadStream } from 'node:fs';
import { createRuleContext } from '../../engine/rule-context.ts';
import { isPublicAddress } from '../../model/address.ts';
import { getSourceCidr } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { InspectionRequest } from '../../model/host.ts';
import { parseCidrSource, parseSourceQuery } from '../../model/source.ts';
import { type InstanceQuery, parseTarget } from '../../model/target.ts';
import { findCallerSource } from '../../sources/aws/index.ts';
import { buildConsoleScript, MAX_HOST_OUTPUT_MIB } from '../../sources/host/index.ts';
import { loadKeys } from '../../sources/ssh/index.ts';
import { decodeText } from '../../util/decode.ts';
import { InputError } from '../../util/input-error.ts';
import { readStreamWithLimit } from '../../util/read-file.ts';
import { escapeUnprintable } from '../../util/text.ts';
import { maskErrors } from '../pipeline/mask.ts';
import { collectLiveEvidence } from './collect.ts';
import { planHops } from './hops.ts';
import { buildInspectionRequest, toSingleAddress } from './inspect-host.ts';
import { prepareLiveRun } from './prepare.ts';
import type { LiveHooks, LiveRequest } from './request.ts';

/** Reads the file at `path`, or stdin if it is `-`. */
export async function readHostOutput(path: string): Promise<string> {
  const name = path === '-' ? 'stdin' : path;
  const stream = path === '-' ? process.stdin : createReadStream(path);
  const bytes = await readStreamWithLimit(MAX_HOST_OUTPUT_MIB * 2 ** 20, stream, name, 'bad-host-output');
  if (bytes) return decodeText(bytes);
  throw new InputError('bad-host-output', escapeUnprintable(`${name} exceeds ${MAX_HOST_OUTPUT_MIB} MiB.`));
}

async function findLocalSource(request: LiveRequest, isDirect: boolean): Promise<string | undefined> {
  if (!isDirect || parseSourceQuery(request.source)) return undefined;
  const source =
    parseCidrSource(request.source) ?? (await findCallerSource(request.env, AbortSignal.timeout(request.timeoutMs)));
  const cidr = getSourceCidr(getKnownValue(source)?.value);
  return cidr && toSingleAddress(cidr);
}

/** Builds the script's arguments from the flags, ssh_config and the local keys, after AWS failed with `awsError`. */
async function buildLocalRequest(
  request: LiveRequest,
  query: InstanceQuery,
  awsError: InputError,
): Promise<InspectionRequest> {
  const hops = await planHops(request, query, []);
  const hop = hops.at(-1);
  if (!hop?.settings.user)
    throw new InputError(awsError.code, `${awsError.message} To print the script without AWS, name the user with -l.`);
  const { settings } = hop;
  const isPrivate = request.source === undefined && 'address' in hop.query && !isPublicAddress(hop.query.address);
  const [{ keys }, source] = await Promise.all([
    loadKeys({ settings, env: request.env, inlineKey: hop.key, timeoutMs: request.timeoutMs }),
    findLocalSource(request, hops.length === 1 && !settings.proxyCommand && !request.via && !isPrivate),
  ]);
  const fingerprints = keys.flatMap(({ fingerprint, isSkipped }) =>
    isSkipped ? [] : (getKnownValue(fingerprint) ?? []),
  );
  return { user: hop.settings.user.value, port: settings.port.value, source, fingerprints };
}

async function buildResolvedScript(request: LiveRequest, hooks: LiveHooks): Promise<string> {
  if (request.group) throw new InputError('bad-usage', '--print requires one host; the target names a group.');
  const { query } = parseTarget(request.target);
  let awsError: InputError;
  try {
    const { network, targets, collectedAt } = await collectLiveEvidence(request, hooks);
    const target = targets.at(-1);
    if (!target) throw new Error('The evidence has no target.');
    const inspectionRequest = buildInspectionRequest(createRuleContext(network, target, collectedAt));
    return buildConsoleScript(inspectionRequest, getKnownValue(target.instanceId));
  } catch (error) {
    if (!(error instanceof InputError) || error.code === 'ambiguous-target') throw error;
    awsError = error;
  }
  return buildConsoleScript(await buildLocalRequest(request, query, awsError), query.kind === 'id' ? query.id : null);
}

/** Builds the inspection script with the arguments for `request`, without connecting to the host. AWS is optional. */
export async function buildHostScript(request: LiveRequest, hooks: Pick<LiveHooks, 'ask' | 'signal'>): Promise<string> {
  const { resolvedRequest, secrets } = await prepareLiveRun(
    { ...request, probe: false, inspectHost: false, instanceConnect: false },
    hooks.signal,
  );
  return maskErrors(buildResolvedScript(resolvedRequest, hooks), secrets);
}
