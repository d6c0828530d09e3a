import type { ConnectionSource, Target } from '../../model/evidence.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Sourced } from '../../model/fact.ts';
import type { Network } from '../../model/network.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import { createAddressSource } from '../../model/source.ts';
import type { FoundInstance, LocalInstance } from '../../sources/aws/index.ts';
import { importInstanceSearch } from '../../sources/aws/index.ts';
import type { EvidenceBuilder } from './evidence-builder.ts';
import { findIpv6Source, findVpnSource } from './local-source.ts';
import type { RunContext } from './run-context.ts';

/** The extra time allowed for the source lookup after the probe has finished. */
const SOURCE_GRACE_MS = 100;

/** Returns the jump host as the source of the next hop, or `undefined` while it is being identified. */
function getJumpHostSource({ target: { id, instanceId } }: EvidenceBuilder): Target['source'] | undefined {
  if (typeof instanceId === 'string') return { value: { kind: 'instance', instanceId }, origin: { kind: 'jump-host' } };
  return instanceId?.pending ? undefined : createMissingFact(`the address from which ${id} connects is not known`);
}

function createInstanceSource({ instanceId }: FoundInstance, origin: SettingOrigin): Sourced<ConnectionSource> {
  return { value: { kind: 'instance', instanceId }, origin };
}

async function collectSourceNetwork(instance: FoundInstance, builder: EvidenceBuilder): Promise<Network> {
  const setNetwork = (network: Network): void => builder.setSourceNetwork(network, instance.scope.region.value);
  setNetwork(instance.network);
  const network = await instance.collect(setNetwork, 'network');
  setNetwork(network);
  return network;
}

async function collectSourceInstance(instance: Fact<FoundInstance>, builder: EvidenceBuilder): Promise<void> {
  if (isMissing(instance)) return builder.update({ source: instance });
  const collection = collectSourceNetwork(instance, builder);
  builder.update({ source: createInstanceSource(instance, { kind: 'flag', name: '--source' }) });
  await collection;
}

/** Collects this machine's instance and network, if the account can describe it. */
async function collectLocalInstance(
  { getAwsSession }: RunContext,
  builder: EvidenceBuilder,
  localInstance: LocalInstance,
): Promise<[FoundInstance, Network] | undefined> {
  const { findAccountInstance } = await importInstanceSearch();
  const instance = await findAccountInstance(
    await getAwsSession(),
    localInstance.id,
    localInstance.region ?? builder.target.scope?.region.value,
  );
  return instance && [instance, await collectSourceNetwork(instance, builder)];
}

/**
 * Checks whether the network contains a public IP or a NAT gateway. Otherwise, traffic leaves through a proxy or
 * another VPC.
 */
function hasVisibleInternetEgress({ interfaces, natGateways }: Network): boolean {
  const addresses = Object.values(interfaces.items).flatMap((networkInterface) => networkInterface.addresses);
  return addresses.some((address) => getKnownValue(address.public)) || Object.keys(natGateways.items).length > 0;
}

/** Finds the source of a connection from this machine to an instance. `publicSource` is this machine's public IP. */
async function findSourceForInstance(
  run: RunContext,
  builder: EvidenceBuilder,
  publicSource: Promise<Target['source']>,
): Promise<Target['source']> {
  const { destination, host, tunnelType } = builder.target;
  if (tunnelType) return publicSource;
  const localInstance = await run.caller.localInstance;
  const [instance, network] = (localInstance && (await collectLocalInstance(run, builder, localInstance))) ?? [];
  if (
    instance &&
    network &&
    (destination?.kind !== 'public' || hasVisibleInternetEgress(network) || isMissing(await publicSource))
  ) {
    return createInstanceSource(instance, { kind: 'local-instance' });
  }
  const address = getKnownValue(host)?.value;
  if (!address || !destination || destination.kind === 'public') return publicSource;
  if (destination.kind === 'ipv6') return findIpv6Source(address, publicSource);
  if (localInstance?.privateIp) return createAddressSource(localInstance.privateIp, { kind: 'instance-metadata' });
  return (await findVpnSource(address)) ?? publicSource;
}

/**
 * Records the hop's source in `builder`. Only AWS rules depend on it, so a host outside AWS does not wait for the
 * lookup.
 */
export async function collectHopSource(
  run: RunContext,
  builder: EvidenceBuilder,
  defaultSource: Target['source'] | Promise<Target['source']>,
): Promise<void> {
  const setSource = (source: Target['source']): void => builder.update({ source });
  if (builder.previousHop) return setSource(await builder.previousHop.waitUntil(getJumpHostSource));
  if (builder.target.proxy) return setSource(createMissingFact('a ProxyCommand makes the connection'));
  if (run.caller.sourceInstance) return collectSourceInstance(await run.caller.sourceInstance, builder);
  if (!(defaultSource instanceof Promise)) return setSource(defaultSource);
  const { instanceId } = await builder.waitUntilIdentified();
  if (typeof instanceId === 'string') return setSource(await findSourceForInstance(run, builder, defaultSource));
  const graceTimeout = builder
    .waitUntil(({ target }) => target.probe?.finished || undefined)
    .then(() => run.budget.wait(SOURCE_GRACE_MS, run.signal));
  setSource(await Promise.race([defaultSource, graceTimeout.then(() => createMissingFact('it was not needed'))]));
}
