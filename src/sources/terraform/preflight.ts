import type { ConnectionSource, Evidence, Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue, type Sourced } from '../../model/fact.ts';
import type { IacEvidence, ProvisionerConnection } from '../../model/iac.ts';
import type { FirstBootNetwork, InternetEgressEvidence } from '../../model/internet-egress.ts';
import type { PreflightCollection, PreflightRequest } from '../../model/preflight.ts';
import type { TerraformDetails } from '../../model/terraform.ts';
import type { CandidateSelector } from '../../parsers/hcl/eval/candidates.ts';
import { hasProvisioner } from '../../parsers/hcl/syntax/ast.ts';
import { importPublicIpLookup } from '../aws/index.ts';
import { buildAwsModel } from './aws/index.ts';
import type { AwsModel, LookupRequest } from './aws/model.ts';
import { INSTANCE_RESOURCE_TYPES } from './aws/resource-types.ts';
import type { Configuration } from './configuration.ts';
import { listAllConnections } from './connection-settings.ts';
import { listConnectionSecrets } from './connections/arguments.ts';
import {
  createCallerResolver,
  findRemoteRunner,
  listDataSourceBastionIds,
  PLACEHOLDER_SOURCE_IP,
  parseSourceFlag,
  resolveRunnerInstanceId,
} from './connections/caller.ts';
import { buildConnectionTargets, type TargetContext } from './connections/targets.ts';
import { createWorstCaseStateBuilder } from './connections/timing.ts';
import { evaluateCandidates } from './eval/candidates.ts';
import { collectExpressionFailures } from './expression-failures.ts';
import { findMisplacedBlocks } from './load/misplaced-blocks.ts';
import { buildWithAwsLookups, type LookupOptions, type LookupState } from './lookup/index.ts';
import { createManagedResourceSupplier } from './lookup/managed-resources.ts';
import { hasResourceBlock, listModules, listResourceBlockNames, type TerraformModule } from './module.ts';
import { type LoadedConfiguration, openConfiguration } from './open.ts';
import { collectArgumentOrigins } from './origins/arguments.ts';
import { createAssignmentEditor } from './origins/assignments.ts';
import { buildOutline } from './outline.ts';
import { addPlanEvidence } from './plan/apply.ts';
import { collectProviderEvidence } from './providers/index.ts';
import { collectLocalSshEvidence, runsLocalCommand } from './provisioners/local-steps.ts';
import { TERRAFORM } from './tool.ts';
import { loadUserDataAnalyzer, type UserDataAnalyzer, UserDataCollector } from './user-data/collector.ts';

/** The modules of this organization create AWS resources, and none of them connects to an instance. */
const PROVISIONER_FREE_SOURCE = /^(registry\.(terraform\.io|opentofu\.org)\/)?terraform-aws-modules\//;

function describeUnreadModules(configuration: Configuration, requireSsh: boolean): TerraformDetails['unreadModules'] {
  return configuration.listUnreadModules().map(({ address, reason, input, call }) => {
    const source = call.get('source');
    const isProvisionerFree = typeof source === 'string' && PROVISIONER_FREE_SOURCE.test(source);
    const createsInstances = typeof source === 'string' && /\/(ec2-instance|autoscaling|eks)\//.test(source);
    return {
      address,
      reason,
      input,
      location: call.location,
      mayProvision: !isProvisionerFree || (requireSsh && createsInstances),
    };
  });
}

/**
 * Collects the facts, other than the final network, that determine whether an instance has outbound internet access at
 * boot.
 */
function collectInternetEgressEvidence(configuration: Configuration, model: AwsModel): InternetEgressEvidence {
  const natGateways = Object.keys(model.network.natGateways.items).flatMap(
    (id) => configuration.findResource(id) ?? [],
  );
  const boots = model.instances
    .filter(({ id }) => getKnownValue(model.network.instances.items[id]?.userData))
    .map(({ id, resource }): [string, FirstBootNetwork] => [
      id,
      {
        provisioningState: model.buildProvisioningState(resource, 'create', [id]),
        unorderedNatGateways: natGateways
          .filter((natGateway) => !configuration.dependsOn(resource, natGateway))
          .map(({ address }) => address),
      },
    ]);
  // An unread module may contain a VPC endpoint.
  const hasVpcEndpoints =
    configuration.listResources('aws_vpc_endpoint').length + configuration.listUnreadModules().length > 0;
  return { hasVpcEndpoints, firstBoots: Object.fromEntries(boots) };
}

const OFFLINE_SOURCE = createMissingFact('--offline does not look up your public IP', { kind: 'source' });

interface PreflightContext {
  request: PreflightRequest;
  loadedConfiguration: LoadedConfiguration;
  source: Target['source'];
  runner: ProvisionerConnection['runner'];
  analyze?: UserDataAnalyzer;
  buildCommandTargets: TargetContext['buildCommandTargets'];
}

interface PreflightEvaluation {
  configuration: Configuration;
  evidence: Evidence & { iac: IacEvidence };
  model: AwsModel;
  lookupRequests: LookupRequest[];
}

type CandidateEvaluation = PreflightEvaluation & { conditions: string[] };

/** The evaluation with the first candidate of each value that is one of a known set, and those with the others. */
type PreflightEvaluations = CandidateEvaluation & { alternatives: CandidateEvaluation[]; isExhaustive: boolean };

/** Evaluates the configuration and builds its evidence, using the AWS responses in `lookupState`. */
function evaluatePreflight(
  { request, loadedConfiguration, source, runner, analyze, buildCommandTargets }: PreflightContext,
  lookupState: LookupState,
  selector: CandidateSelector,
): PreflightEvaluation {
  const { requireSsh, env } = request;
  const { plan } = loadedConfiguration;
  const { existing } = lookupState;
  const { supplier, getCaller } = createCallerResolver(source, runner);
  const managedSupplier = createManagedResourceSupplier(() => configuration);
  const configuration: Configuration = loadedConfiguration.evaluate(
    [supplier, managedSupplier, lookupState.supplier],
    selector,
  );
  const userDataCollector = new UserDataCollector(configuration, analyze);
  const runnerInstance = resolveRunnerInstanceId(configuration, source);
  const sources = [...(runnerInstance ? [runnerInstance] : []), ...listDataSourceBastionIds(configuration)];
  const model = buildAwsModel(configuration, existing, (resource) => userDataCollector.readUserData(resource), sources);
  const targets = buildConnectionTargets({
    configuration,
    model,
    caller: getCaller(runnerInstance && model.resolveInstanceId(runnerInstance)),
    buildWorstCaseState: createWorstCaseStateBuilder(configuration, existing),
    plan,
    requireSsh,
    env,
    buildCommandTargets,
  });
  const userData = userDataCollector.collectEvidence(plan);
  const internetEgress = collectInternetEgressEvidence(configuration, model);
  const unreadModules = describeUnreadModules(configuration, requireSsh);
  const providers = collectProviderEvidence(configuration, loadedConfiguration.dir);
  const iac: IacEvidence = {
    tool: TERRAFORM,
    isPreflight: true,
    declarations: model.declarations,
    userData,
    internetEgress,
    keyPairScopeMismatches: providers.keyPairMismatches.map(({ instance }) => instance),
    terraform: {
      blockNames: listResourceBlockNames(loadedConfiguration.root),
      networkIssues: model.issues,
      unreadModules,
      providers,
    },
  };
  const evidence = { collectedAt: Date.now(), network: model.network, targets, iac };
  return addPlanEvidence({ configuration, evidence, model, lookupRequests: model.lookupRequests }, plan, existing);
}

/**
 * Checks whether the first evaluation can run without the caller's IP. A configuration with an instance is evaluated
 * again after the lookups, and only `data "http"` can make a lookup depend on that IP.
 */
function canDeferCallerIp(root: TerraformModule): boolean {
  const hasBlock = (kind: string, types: string[]): boolean =>
    hasResourceBlock(root, ({ type, labels: [name = ''] }) => type === kind && types.includes(name));
  return hasBlock('resource', INSTANCE_RESOURCE_TYPES) && !hasBlock('data', ['http']);
}

async function preloadScriptChecks(root: TerraformModule): Promise<void> {
  if (hasResourceBlock(root, (block) => hasProvisioner(block, 'remote-exec'))) await import('./provisioners/index.ts');
}

async function loadCommandTargetBuilder({
  root,
  dir,
}: LoadedConfiguration): Promise<TargetContext['buildCommandTargets']> {
  if (!hasResourceBlock(root, runsLocalCommand)) return undefined;
  const { createCommandTargetBuilder } = await import('./commands/index.ts');
  return createCommandTargetBuilder(dir);
}

async function evaluateWithLookups(
  request: PreflightRequest,
  loadedConfiguration: LoadedConfiguration,
  explicitSource: Sourced<ConnectionSource> | undefined,
): Promise<PreflightEvaluations> {
  const { env, offline, region, profile, timeoutMs } = request;
  const deadline = Date.now() + timeoutMs;
  const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
  const runner = request.localExecution ? undefined : findRemoteRunner(loadedConfiguration.root, env);
  const context: PreflightContext = {
    request,
    loadedConfiguration,
    source: explicitSource ?? OFFLINE_SOURCE,
    runner,
    analyze: await loadUserDataAnalyzer(loadedConfiguration.root),
    buildCommandTargets: await loadCommandTargetBuilder(loadedConfiguration),
  };
  const options: LookupOptions = { env, offline, region, profile, deadline, signal };
  if (!explicitSource && !offline && !runner) {
    const { findCallerSource } = await importPublicIpLookup();
    const detectCallerIp = async (): Promise<void> => {
      context.source = await findCallerSource(env, signal);
    };
    // Once the IP is known, the AWS requests are in flight and the CPU is idle, so load the script checks then.
    if (canDeferCallerIp(loadedConfiguration.root))
      options.runWithFirstRound = () => detectCallerIp().then(() => preloadScriptChecks(loadedConfiguration.root));
    else await detectCallerIp();
  }
  return buildWithAwsLookups((lookupState) => {
    const { evaluations, isExhaustive } = evaluateCandidates(
      (selector) => evaluatePreflight(context, lookupState, selector),
      ({ evidence }) => evidence.targets.length,
    );
    const [firstEvaluation, ...alternatives] = evaluations;
    return { ...firstEvaluation, alternatives, isExhaustive };
  }, options);
}

/** Adds the evidence that needs no AWS lookup to `evaluation`: that of scripts and local files. */
async function addProvisionerEvidence(
  evaluation: PreflightEvaluation,
  loadedConfiguration: LoadedConfiguration,
  request: PreflightRequest,
): Promise<void> {
  const { configuration, model } = evaluation;
  const { targets, iac } = evaluation.evidence;
  iac.localSsh = await collectLocalSshEvidence(configuration);
  if (targets.some(({ connection }) => connection?.role === 'host' && !connection.command)) {
    const { collectScriptEvidence } = await import('./provisioners/index.ts');
    iac.scripts = await collectScriptEvidence({ configuration, model, targets, dir: loadedConfiguration.dir });
  }
  iac.origins = collectArgumentOrigins(configuration, model);
  iac.misplacedBlocks = findMisplacedBlocks(loadedConfiguration.root);
  iac.expressionFailures = collectExpressionFailures({
    ...loadedConfiguration,
    configuration,
    requireSsh: request.requireSsh,
    isAppliedLocally:
      request.localExecution ||
      !(request.offline || request.source || findRemoteRunner(loadedConfiguration.root, request.env)),
    hasTemplateIssue: iac.userData?.issues.some(({ code }) => code.startsWith('template-')) ?? false,
  });
}

/** Collects the evidence of the configuration or plan at `request.path`. Nothing in it is executed or fetched. */
export async function collectPreflightEvidence(request: PreflightRequest): Promise<PreflightCollection> {
  const explicitSource = parseSourceFlag(request.source);
  // --timeout starts after this call: on a busy runner `terraform show` alone can exceed it, so it has its own timeout.
  const loadedConfiguration = await openConfiguration(request);
  const evaluation = await evaluateWithLookups(request, loadedConfiguration, explicitSource);
  const evaluations = [evaluation, ...evaluation.alternatives];
  for (const candidate of evaluations) await addProvisionerEvidence(candidate, loadedConfiguration, request);
  const configurations = evaluations.map(({ configuration }) => configuration);
  const modules = listModules(loadedConfiguration.root);
  // Reading the credentials can evaluate further secrets, so it comes first.
  const credentials = configurations.flatMap(listAllConnections).flatMap(listConnectionSecrets);
  const secrets = configurations.flatMap((configuration) => [...configuration.getSecrets()]);
  return {
    evidence: evaluation.evidence,
    ...(evaluations.length > 1 && {
      candidates: evaluations.map(({ evidence, conditions }) => ({ evidence, conditions })),
      hasUncheckedCombinations: !evaluation.isExhaustive,
    }),
    ignoreComments: [...new Set(modules.flatMap(({ ignoreComments }) => ignoreComments))],
    secrets: [...new Set([...credentials, ...secrets, ...(loadedConfiguration.plan?.secrets ?? [])])],
    sensitiveValues: new Set(configurations.flatMap(({ markedSecrets = [] }) => [...markedSecrets])),
    placeholderIp: PLACEHOLDER_SOURCE_IP,
    createEdit: createAssignmentEditor(evaluation.configuration),
    getOutline: (files) => buildOutline(files, modules),
  };
}
