import type { Target } from '../../../model/evidence.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { ScriptEvidence } from '../../../model/scripts.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { loadShellParser } from '../../../parsers/shell/index.ts';
import { analyzeProvisioning } from '../../../parsers/shell/provisioning/index.ts';
import {
  deriveHostFacts,
  type HostFacts,
  type ProvisionedHost,
  summarizeBootActions,
} from '../../../parsers/shell/provisioning/provisioned-host.ts';
import type { RemoteStep } from '../../../parsers/shell/provisioning/steps.ts';
import type { AwsModel } from '../aws/model.ts';
import type { Configuration, ResourceInstance } from '../configuration.ts';
import { type ConnectionSettings, listSshConnections } from '../connection-settings.ts';
import { getArgumentText } from '../text/index.ts';
import type { LocalFileContext } from './local-files.ts';
import { SCRIPT_EXECUTION, toRemoteStep } from './remote-steps.ts';

const USER_DATA_ARGUMENTS = ['user_data', 'user_data_base64', 'custom_data', 'metadata_startup_script'];

interface ScriptRequest extends LocalFileContext {
  model: AwsModel;
  targets: Target[];
}

/** The provisioners that connect to one host. */
interface HostGroup {
  instanceId?: ResourceId;
  /** The resource that creates the host, of any provider. */
  resource?: ResourceInstance;
  provisioners: ConnectionSettings[];
}

/** When a provisioner runs. `line` orders those of one resource. */
type StepPosition = Pick<ConnectionSettings, 'resource' | 'when'> & { line: number };

function groupByHost(configuration: Configuration, model: AwsModel): HostGroup[] {
  const groups = new Map<string, HostGroup>();
  for (const settings of listSshConnections(configuration)) {
    if (settings.get('target_platform') === 'windows') continue;
    const value = settings.get('host');
    const host = model.resolveHost(value);
    const instanceId = host.kind === 'instance' ? host.instanceId : undefined;
    const address = instanceId ?? (value instanceof Unknown ? value.reference?.address : undefined);
    const expressionKey = `${settings.resource.module.address} ${settings.getSyntax('host')?.source} ${settings.resource.key}`;
    const key = address ?? (typeof value === 'string' ? value : expressionKey);
    const resource = configuration.findResource(address ?? '');
    groups.getOrInsert(key, { instanceId, resource, provisioners: [] }).provisioners.push(settings);
  }
  return [...groups.values()];
}

/**
 * Sorts `steps` in execution order. A resource has more dependencies than any resource that it depends on, so the
 * dependency count gives a topological order.
 */
function sortByExecutionOrder(configuration: Configuration, steps: ConnectionSettings[]): ConnectionSettings[] {
  const resources = [...new Map(steps.map(({ resource }) => [resource.block, resource])).values()];
  const countDependencies = (later: ResourceInstance): number =>
    resources.filter((earlier) => earlier !== later && configuration.dependsOn(later, earlier)).length;
  const ranks = new Map(resources.map((resource) => [resource.block, countDependencies(resource)]));
  const getRank = ({ resource, when }: ConnectionSettings): number =>
    when === 'destroy' ? resources.length : (ranks.get(resource.block) ?? 0);
  return steps.toSorted((left, right) => getRank(left) - getRank(right));
}

/** Checks whether provisioner `earlier` definitely finishes before `later` connects. */
function runsBefore(configuration: Configuration, earlier: StepPosition, later: StepPosition): boolean {
  if (earlier.when !== later.when) return earlier.when === 'create';
  if (earlier.resource === later.resource) return earlier.line < later.line;
  return earlier.when === 'create' && configuration.dependsOn(later.resource, earlier.resource);
}

/** Finds the target of a provisioner among `candidates`. Provisioners with identical connections share one target. */
function findProvisionerTarget(
  candidates: Target[],
  { when, onFailure }: ConnectionSettings,
  instanceId: ResourceId | undefined,
): Target | undefined {
  const samePhaseTargets = candidates.filter(({ connection }) => connection?.when === when);
  const sameFailureModeTargets = samePhaseTargets.filter(
    ({ connection }) => (connection?.downgradeReason?.kind === 'continues') === (onFailure === 'continue'),
  );
  return (
    sameFailureModeTargets.find((target) => target.instanceId === instanceId) ??
    sameFailureModeTargets[0] ??
    samePhaseTargets[0]
  );
}

/** Represents a local command's connection as a step without commands, so that earlier steps' lockouts apply to it. */
function toCommandStep(
  configuration: Configuration,
  { id, connection }: Target,
): [RemoteStep, StepPosition] | undefined {
  const resource = configuration.findResource(connection?.resource ?? '');
  if (!resource || !connection?.command) return undefined;
  const { location, when, command } = connection;
  const step: RemoteStep = {
    action: { kind: 'scripts', scripts: [] },
    location,
    targetId: id,
    when,
    continuesOnFailure: false,
    isDelayed: false,
    execution: SCRIPT_EXECUTION,
    issues: [],
    getAlphabet: () => undefined,
  };
  return [step, { resource, when, line: command.line }];
}

/** Lists the user data of `resource`. A launch template may supply user data, which is listed as unknown. */
function listUserDataTexts(resource: ResourceInstance): string[] {
  if (resource.listBlocks('launch_template').length > 0) return [''];
  const names = USER_DATA_ARGUMENTS.filter((name) => resource.get(name));
  return names.map((name) => getArgumentText(resource, name)?.text ?? '');
}

/** Describes a host that is not an EC2 instance. Its user data has not been parsed elsewhere. */
async function describeOtherHost(resource: ResourceInstance | undefined): Promise<HostFacts> {
  const isNew = resource?.mode === 'managed' && resource.getAttribute('id') instanceof Unknown;
  const text = isNew && getArgumentText(resource, 'user_data');
  if (!text) return { systemShell: 'unknown' };
  const { analyzeUserData } = await import('../../../parsers/cloud-init/index.ts');
  return { systemShell: 'unknown', ...summarizeBootActions(analyzeUserData(text)) };
}

/** Converts each host's provisioners into steps and analyzes them statically. */
export async function collectScriptEvidence({ model, targets, ...context }: ScriptRequest): Promise<ScriptEvidence> {
  await loadShellParser();
  const { configuration } = context;
  const hosts = targets.filter(({ connection }) => connection?.role === 'host' && !connection.command);
  const targetsByResource = Map.groupBy(hosts, ({ connection }) => connection?.resource);
  const commandTargets = Map.groupBy(
    targets.filter(({ connection }) => connection?.command),
    ({ instanceId }) => instanceId,
  );
  const toMachine = async ({ instanceId, resource, provisioners }: HostGroup): Promise<ProvisionedHost> => {
    const positions = new Map<RemoteStep, StepPosition>();
    for (const settings of sortByExecutionOrder(configuration, provisioners)) {
      const target = findProvisionerTarget(
        targetsByResource.get(settings.resource.address) ?? [],
        settings,
        instanceId,
      );
      positions.set(
        { ...toRemoteStep(context, settings), targetId: target?.id },
        { resource: settings.resource, when: settings.when, line: settings.provisioner.location.line },
      );
    }
    for (const target of commandTargets.get(instanceId ?? '') ?? []) {
      const entry = toCommandStep(configuration, target);
      if (entry) positions.set(...entry);
    }
    return {
      ...(instanceId ? deriveHostFacts(model.network, instanceId) : await describeOtherHost(resource)),
      userDataTexts: resource ? listUserDataTexts(resource) : [],
      steps: [...positions.keys()],
      precedes: (earlier, later) => {
        const [earlierPosition, laterPosition] = [positions.get(earlier), positions.get(later)];
        return (
          earlierPosition !== undefined &&
          laterPosition !== undefined &&
          runsBefore(configuration, earlierPosition, laterPosition)
        );
      },
    };
  };
  return analyzeProvisioning(await Promise.all(groupByHost(configuration, model).map(toMachine)));
}
