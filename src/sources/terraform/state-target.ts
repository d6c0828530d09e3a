import { isIPv6 } from 'node:net';
import { resolve } from 'node:path';
import type { Evidence } from '../../model/evidence.ts';
import { type Fact, getKnownValue, isMissing } from '../../model/fact.ts';
import type { ResourceDeclaration } from '../../model/iac.ts';
import type { Resource, ResourceId } from '../../model/network.ts';
import type { VariableFlag } from '../../model/preflight.ts';
import { getRuleKey, indexRuleLists } from '../../model/rule-lists.ts';
import { expandSecrets } from '../../model/secrets/fragments.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import { isRecord } from '../../util/collections.ts';
import { InputError } from '../../util/input-error.ts';
import { escapeUnprintable, formatShortList } from '../../util/text.ts';
import type { ClientRequest, DeclaredLogin } from '../ssh/index.ts';
import { isArgumentSet, toBooleanFact } from './aws/arguments.ts';
import { buildAwsModel } from './aws/index.ts';
import { type AwsModel, EMPTY_LOOKUP_RESULTS } from './aws/model.ts';
import type { AttributeSupplier, Configuration } from './configuration.ts';
import { type ConnectionHop, type ConnectionSettings, listSshConnections } from './connection-settings.ts';
import { listConnectionSecrets, resolveConnectionPort } from './connections/arguments.ts';
import { buildConnectionLogin } from './connections/login.ts';
import { type ProviderAccess, resolveProviderAccess } from './lookup/access.ts';
import { listResourceBlockNames } from './module.ts';
import { openConfiguration } from './open.ts';
import { convertRecordedValue, type ResourceRecord } from './plan/records.ts';
import { readState, type TerraformState } from './plan/state.ts';
import { TERRAFORM } from './tool.ts';

const MAX_LISTED_ADDRESSES = 20;
const ID_ATTRIBUTES: Record<string, string> = { aws_instance: 'id', aws_spot_instance_request: 'spot_instance_id' };
const HOST_ATTRIBUTES = ['public_ip', 'public_dns', 'private_ip', 'private_dns'];

/** The flags that apply when the target is a resource address. Each one overrides the configuration. */
interface StateTargetRequest extends Pick<ClientRequest, 'env' | 'identities' | 'jump'> {
  /** The root module's directory; by default, the current one. */
  dir?: string;
  variables?: VariableFlag[];
  region?: string;
  profile?: string;
  timeoutMs: number;
}

/** An instance in the state, with the connection settings from the configuration. */
export interface StateTarget {
  instanceId: string;
  access: ProviderAccess;
  /** The jump host, in the syntax of `-J`. */
  jump?: string;
  /** The settings of the `connection` block that connects to the instance. */
  login?: ClientRequest['declared'];
  /** Adds the configuration's source locations and declarations to `evidence` that was collected from AWS. */
  annotate(evidence: Evidence): Evidence;
  /** Lists the secrets of the state and the configuration; with `evidence`, also the parts of them that it quotes. */
  listSecrets(evidence?: Evidence): string[];
}

/**
 * Finds the instance at `requestedAddress`. The address may omit instance keys and module prefixes, and the shell may
 * have removed its quotes.
 */
function findStateInstance(state: TerraformState, requestedAddress: string): ResourceRecord {
  const instances = [...state.resources.values()].filter(({ type }) => Object.hasOwn(ID_ATTRIBUTES, type));
  const unquotedAddress = requestedAddress.replaceAll('"', '');
  const matchers: ((address: string) => boolean)[] = [
    (address) => address === unquotedAddress,
    (address) => [address.replace(/\[[^[]*\]$/, ''), address.replace(/\[.*?\]/g, '')].includes(unquotedAddress),
    (address) => [address, address.replace(/\[.*?\]/g, '')].some((variant) => variant.endsWith(`.${unquotedAddress}`)),
  ];
  const matchesByPriority = matchers.map((isMatch) =>
    instances.filter(({ address }) => isMatch(address.replaceAll('"', ''))),
  );
  const matches = matchesByPriority.find((candidates) => candidates.length > 0) ?? [];
  const [firstMatch] = matches;
  if (firstMatch && matches.length === 1) return firstMatch;
  const addresses = (firstMatch ? matches : instances).map(({ address }) => address);
  const addressList = formatShortList(addresses, MAX_LISTED_ADDRESSES);
  if (firstMatch)
    throw new InputError(
      'ambiguous-target',
      escapeUnprintable(`${requestedAddress} matches several instances; specify one: ${addressList}.`),
    );
  const hint = addressList ? `it contains ${addressList}` : 'it contains no instances';
  throw new InputError(
    'no-such-instance',
    escapeUnprintable(`There is no ${requestedAddress} in ${state.source}; ${hint}.`),
  );
}

/** Supplies the outputs that each `terraform_remote_state` last read. The state records them with their type. */
function createRemoteStateSupplier(state: TerraformState): AttributeSupplier {
  return ({ type, address }, name) => {
    const outputs =
      type === 'terraform_remote_state' && name === 'outputs' && state.resources.get(address)?.attributes[name];
    return isRecord(outputs) && 'type' in outputs ? convertRecordedValue(outputs.value) : undefined;
  };
}

/** Finds the first connection to `instance`, in any resource. */
function findInstanceConnection(
  instance: ResourceRecord,
  configuration: Configuration,
  model: AwsModel,
): ConnectionSettings | undefined {
  const hosts = HOST_ATTRIBUTES.map((name) => instance.attributes[name]).filter(Boolean);
  const connections = listSshConnections(configuration).filter(({ isDeclared }) => isDeclared);
  const connectsToInstance = (settings: ConnectionSettings): boolean => {
    const value = settings.get('host');
    const host = model.resolveHost(value);
    return hosts.includes(value) || (host.kind === 'instance' && host.instanceId === instance.address);
  };
  return (
    connections.find(connectsToInstance) ??
    connections.find((settings) => settings.resource.address === instance.address && !settings.get('host'))
  );
}

/** Returns the string value of `argument` for `hop`. A bastion argument falls back to the target's. */
function getStringArgument(settings: ConnectionSettings, hop: ConnectionHop, argument: string): string | undefined {
  const names = hop === 'bastion' ? [`bastion_${argument}`, argument] : [argument];
  const value = names.map((name) => settings.get(name)).find(isArgumentSet);
  return typeof value === 'string' ? value : undefined;
}

function buildDeclaredLogin(
  settings: ConnectionSettings,
  hop: ConnectionHop,
  configuration: Configuration,
  request: StateTargetRequest,
): DeclaredLogin {
  const { user, keys } = buildConnectionLogin(settings, hop, { configuration, env: request.env });
  const text = getStringArgument(settings, hop, 'private_key');
  const password = getStringArgument(settings, hop, 'password');
  const label = isMissing(keys) ? undefined : keys[0]?.label;
  const shouldUseKey = text && label && (hop === 'bastion' || request.identities.length === 0);
  return {
    user: user ?? undefined,
    port: getKnownValue(resolveConnectionPort(settings, hop)),
    key: shouldUseKey
      ? { label, text, hasCertificate: getStringArgument(settings, hop, 'certificate') !== undefined }
      : undefined,
    ...(password && { password }),
  };
}

/** Returns the connection's `bastion_host` in the syntax of `-J`. */
function resolveBastionHost(settings: ConnectionSettings): string | undefined {
  const host = settings.get('bastion_host');
  if (!isArgumentSet(host)) return undefined;
  if (typeof host === 'string') return isIPv6(host) ? `[${host}]` : host;
  throw new InputError('bad-usage', "Cannot determine the connection's bastion_host from the state: pass it with -J.");
}

function createAnnotator(state: TerraformState, model: AwsModel, { root }: Configuration): StateTarget['annotate'] {
  const awsIds = new Map<ResourceId, ResourceId>();
  const declarations: Record<ResourceId, ResourceDeclaration> = {};
  for (const [id, declaration] of Object.entries(model.declarations)) {
    const [, relativeAddress = '', attribute = ''] = /^(.*)\.(\w+)$/s.exec(declaration.idExpression) ?? [];
    const awsId = state.resources.get([declaration.module, relativeAddress].filter(Boolean).join('.'))?.attributes[
      attribute
    ];
    if (typeof awsId !== 'string') continue;
    awsIds.set(id, awsId);
    declarations[awsId] = declaration;
  }
  const blockNames = listResourceBlockNames(root.module);
  const declaredRuleLists = indexRuleLists(model.network, (id) => awsIds.get(id) ?? id);
  return (evidence) => {
    const network = structuredClone(evidence.network);
    for (const { items } of Object.values(network)) {
      for (const resource of Object.values<Resource>(items)) resource.location = declarations[resource.id]?.location;
    }
    for (const [key, { rules }] of indexRuleLists(network)) {
      const locationsByRule = new Map(
        declaredRuleLists.get(key)?.rules.map((rule) => [getRuleKey(rule), rule.location]),
      );
      for (const rule of rules) rule.location = locationsByRule.get(getRuleKey(rule));
    }
    return { ...evidence, network, iac: { tool: TERRAFORM, declarations, terraform: { blockNames } } };
  };
}

/** Finds the instance at `resourceAddress` in the state of the configuration in `request.dir`. */
export async function resolveStateTarget(
  request: StateTargetRequest,
  resourceAddress: string,
  signal: AbortSignal = new AbortController().signal,
): Promise<StateTarget> {
  const { env, dir = '.', variables = [] } = request;
  const loadedConfiguration = await openConfiguration({ path: dir, variables, env }, signal);
  const state = await readState(loadedConfiguration.root, {
    dir: resolve(dir),
    env,
    signal,
    timeoutMs: request.timeoutMs,
  });
  const instance = findStateInstance(state, resourceAddress);
  const { address, type, attributes } = instance;
  const id = attributes[ID_ATTRIBUTES[type] ?? ''];
  if (typeof id !== 'string' || id === '') {
    throw new InputError('no-such-instance', escapeUnprintable(`${state.source} has no instance ID for ${address}.`));
  }

  const configuration = loadedConfiguration.evaluate([createRemoteStateSupplier(state), state.supplier]);
  const model = buildAwsModel(configuration, EMPTY_LOOKUP_RESULTS);
  // The region in the state takes precedence over the currently configured region.
  const recordedRegion = /^arn:[\w-]+:ec2:([\w-]+):/.exec(String(attributes.arn))?.[1];
  const region = request.region ?? recordedRegion;
  const resource = configuration.findResource(address);
  const access: Fact<ProviderAccess> = resource
    ? resolveProviderAccess(resource, env, { region, profile: request.profile })
    : { region, credentialEnv: {} };
  if (isMissing(access)) {
    const hint = `Pass --profile, or the instance ID, ${id}.`;
    throw new InputError('no-credentials', escapeUnprintable(`Cannot look up ${address}: ${access.missing}. ${hint}`));
  }
  const regionOrigin: SettingOrigin = request.region ? { kind: 'flag', name: '--region' } : { kind: 'terraform-state' };
  const connection = findInstanceConnection(instance, configuration, model);
  const jump = connection && request.jump === undefined ? resolveBastionHost(connection) : undefined;
  const login = connection && {
    ...buildDeclaredLogin(connection, 'host', configuration, request),
    isAgentDisabled: toBooleanFact(connection.get('agent')) === false,
    ...(jump && { bastion: buildDeclaredLogin(connection, 'bastion', configuration, request) }),
  };
  return {
    instanceId: id,
    access: { ...access, origins: { ...access.origins, ...(region && { region: regionOrigin }) } },
    jump: request.jump ?? jump,
    login,
    annotate: createAnnotator(state, model, configuration),
    listSecrets: (evidence) => {
      const fullSecrets = [
        ...state.secrets,
        ...configuration.getSecrets(),
        ...(connection ? listConnectionSecrets(connection) : []),
      ];
      return evidence ? expandSecrets(fullSecrets, evidence, configuration.markedSecrets) : fullSecrets;
    },
  };
}
