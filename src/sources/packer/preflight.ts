import { isPublicAddress } from '../../model/address.ts';
import type { BuilderIssue } from '../../model/builder.ts';
import { type Evidence, getSourceCidr, type Target } from '../../model/evidence.ts';
import { createMissingFact, getKnownValue } from '../../model/fact.ts';
import type { IacEvidence, IacTool } from '../../model/iac.ts';
import type { PreflightCollection, PreflightRequest } from '../../model/preflight.ts';
import type { CandidateSelector } from '../../parsers/hcl/eval/candidates.ts';
import { Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import { importPublicIpLookup } from '../aws/index.ts';
import {
  type AwsModel,
  buildAwsModel,
  buildOutline,
  buildWithAwsLookups,
  type Configuration,
  createCallerResolver,
  evaluateCandidates,
  type LookupState,
  PLACEHOLDER_SOURCE_IP,
  parseSourceFlag,
  type ResourceInstance,
  resolveRunnerInstanceId,
  setConstant,
  type UserDataAnalyzer,
  UserDataCollector,
} from '../terraform/index.ts';
import { type EvaluatedTemplate, evaluateTemplate, type PackerBuild } from './builds.ts';
import { LaunchPlanner } from './launch.ts';
import { BuildResources } from './resources.ts';
import { buildTargets, createUncheckedTarget, type PlannedBuild } from './targets.ts';
import { loadTemplate, type PackerTemplate } from './template.ts';
import { findSettingIssues } from './validation.ts';

const PACKER: IacTool = {
  displayName: 'Packer',
  fixFormat: 'text',
  changeSettings: {
    'assign-public-address': 'associate_public_ip_address = true',
    'add-group-rule': 'temporary_security_group_source_cidrs',
  },
  terms: {
    name: 'Packer',
    run: 'build',
    shellProvisioner: 'shell',
    hostArgument: 'ssh_interface',
    bastion: 'an ssh_bastion_host',
    privateKeyArgument: 'ssh_private_key_file',
    keyPairArgument: 'ssh_keypair_name',
    userArgument: 'ssh_username',
    loginBlock: 'source',
    uploadMode: 'with its local mode',
    disconnectError: 'Script disconnected unexpectedly',
    disconnectArgument: 'expect_disconnect',
    shebangArgument: 'inline_shebang',
    environmentArgument: 'environment_vars',
  },
};
const SECRET_SETTINGS = ['ssh_password', 'ssh_bastion_password', 'ssh_proxy_password', 'secret_key', 'token'];

interface PackerContext {
  template: PackerTemplate;
  request: PreflightRequest;
  source: Target['source'];
  analyze?: UserDataAnalyzer;
}

interface PackerEvaluation {
  evaluated: EvaluatedTemplate;
  checkedBuilds: PackerBuild[];
  configuration: Configuration;
  evidence: Evidence & { iac: IacEvidence & { builderIssues: BuilderIssue[] } };
  lookupRequests: AwsModel['lookupRequests'];
}

/** Reads `attribute` of a data source of the template. Only an AMI is looked up: the others may hold secrets. */
function readDataSource(resources: BuildResources, dataSource: ResourceInstance, attribute: string): Value {
  const { address, type, location } = dataSource;
  if (type === 'amazon-ami') return resources.addImageQuery(address, dataSource, dataSource).getAttribute(attribute);
  const name = dataSource.get('name');
  if (type !== 'amazon-parameterstore' || !String(name).startsWith('/aws/service/'))
    return new Unknown(`only Packer can read ${address}`);
  const spec = { address, type: 'data.aws_ssm_parameter', owner: dataSource, location, values: { name } };
  return resources.add(spec).getAttribute(attribute);
}

/** Returns what sshwhy does not check about `build`, or `undefined` if it connects to an instance over SSH. */
function findUncheckedComponent({ type, source }: PackerBuild): string | undefined {
  if (type !== 'amazon-ebs') return `the ${type} builder`;
  return source.get('communicator') === 'winrm' ? 'the WinRM connection' : undefined;
}

function evaluateBuilds(
  context: PackerContext,
  lookupState: LookupState,
  selector: CandidateSelector,
): PackerEvaluation {
  const { template, request, source } = context;
  const { supplier: supplyCallerIp, getCaller } = createCallerResolver(source, undefined);
  const resources = new BuildResources({ address: '', module: template.module }, lookupState.supplier);
  const { configuration } = resources;
  const evaluated = evaluateTemplate(
    template,
    request.env,
    (dataSource, name) => supplyCallerIp(dataSource, name) ?? readDataSource(resources, dataSource, name),
  );
  const sourceCidr = getSourceCidr(getKnownValue(source)?.value);
  let placeholderIp: string | undefined;
  const getCallerCidr = (): string => {
    if (sourceCidr && isPublicAddress(sourceCidr)) return sourceCidr;
    placeholderIp = PLACEHOLDER_SOURCE_IP;
    return `${placeholderIp}/32`;
  };
  const issues: BuilderIssue[] = [];
  const uncheckedTargets: Target[] = [];
  const plannedBuilds: PlannedBuild[] = [];
  for (const [index, { location, cause }] of evaluated.unknownBuilds.entries()) {
    const resource = `build[${index}]`;
    issues.push({
      code: 'builder-setting-unknown',
      setting: 'sources',
      reason: cause.toMissingFact(),
      resource,
      location,
    });
    uncheckedTargets.push(createUncheckedTarget({ address: resource, source: { location } }));
  }
  for (const build of evaluated.builds) {
    if (build.source.get('communicator') === 'none') continue;
    const component = findUncheckedComponent(build);
    if (component) {
      issues.push({ code: 'builder-not-checked', component, resource: build.address, location: build.source.location });
      uncheckedTargets.push(createUncheckedTarget(build));
      continue;
    }
    const planner = new LaunchPlanner(build, { resources, selector, scope: evaluated.module.scope, getCallerCidr });
    planner.addInstance();
    plannedBuilds.push({ build, planner, bastionId: planner.findBastionId() });
    if (!(build.source.get('communicator') instanceof Unknown)) issues.push(...findSettingIssues(build, template.dir));
    issues.push(...planner.issues);
  }
  const runnerId = resolveRunnerInstanceId(configuration, source);
  const userDataCollector = new UserDataCollector(configuration, context.analyze);
  const { network, declarations, lookupRequests } = buildAwsModel(
    configuration,
    lookupState.existing,
    (resource) => userDataCollector.readUserData(resource),
    [runnerId, ...plannedBuilds.map(({ bastionId }) => bastionId)].filter((id) => id !== undefined),
  );
  const caller = { ...getCaller(runnerId), ...(placeholderIp && { placeholderIp }) };
  const targets = plannedBuilds.flatMap((planned) =>
    buildTargets(planned, { network, caller, dir: template.dir, issues }),
  );
  const iac = { tool: PACKER, isPreflight: true, declarations, builderIssues: issues } as const;
  return {
    evaluated,
    checkedBuilds: plannedBuilds.map(({ build }) => build),
    configuration,
    evidence: { collectedAt: Date.now(), network, targets: [...targets, ...uncheckedTargets], iac },
    lookupRequests,
  };
}

async function loadUserDataAnalyzer({ module }: PackerTemplate): Promise<UserDataAnalyzer | undefined> {
  const setsUserData = ({ body }: (typeof module.otherBlocks)[number]): boolean =>
    body.attributes.has('user_data') || body.attributes.has('user_data_file') || body.blocks.some(setsUserData);
  if (!module.otherBlocks.some(setsUserData)) return undefined;
  const [{ analyzeUserData }, { loadShellParser }] = await Promise.all([
    import('../../parsers/cloud-init/index.ts'),
    import('../../parsers/shell/index.ts'),
  ]);
  await loadShellParser();
  return ({ content, isCompressed }) => analyzeUserData(content, { isCompressed });
}

function listSecrets({ module, builds }: EvaluatedTemplate): string[] {
  const passwords = builds.flatMap(({ source }) => SECRET_SETTINGS.map((name) => source.get(name)));
  return [
    ...passwords.filter((value) => typeof value === 'string' && value !== '').map(String),
    ...module.context.run.secrets.texts,
  ];
}

/** Collects the evidence of the Packer template at `request.path`. Nothing in it is executed or fetched. */
export async function collectPackerEvidence(request: PreflightRequest): Promise<PreflightCollection> {
  const { env, offline, region, profile, timeoutMs } = request;
  const explicitSource = parseSourceFlag(request.source);
  const template = await loadTemplate(request);
  const analyze = await loadUserDataAnalyzer(template);
  const deadline = Date.now() + timeoutMs;
  const signal = AbortSignal.timeout(Math.ceil(timeoutMs));
  const source =
    explicitSource ??
    (offline
      ? createMissingFact('--offline does not look up your public IP', { kind: 'source' })
      : await (await importPublicIpLookup()).findCallerSource(env, signal));
  const result = await buildWithAwsLookups(
    (lookupState) => {
      const { evaluations } = evaluateCandidates(
        (selector) => evaluateBuilds({ template, request, source, analyze }, lookupState, selector),
        ({ evidence }) => evidence.targets.length,
      );
      const [firstEvaluation, ...alternatives] = evaluations;
      return { ...firstEvaluation, alternatives };
    },
    { env, offline, region, profile, deadline, signal },
  );
  const evaluations = [result, ...result.alternatives];
  for (const { checkedBuilds: builds, configuration, evidence } of evaluations) {
    if (builds.every(({ provisioners }) => provisioners.length === 0)) continue;
    const { network, iac } = evidence;
    const { collectScriptEvidence } = await import('./steps.ts');
    iac.scripts = await collectScriptEvidence({
      builds,
      network,
      configuration,
      dir: template.dir,
      issues: iac.builderIssues,
    });
  }
  return {
    evidence: result.evidence,
    ...(evaluations.length > 1 && {
      candidates: evaluations.map(({ evidence, conditions }) => ({ evidence, conditions })),
    }),
    ignoreComments: template.module.ignoreComments,
    secrets: [...new Set(evaluations.flatMap(({ evaluated }) => listSecrets(evaluated)))],
    sensitiveValues: result.evaluated.module.context.run.secrets.markedTexts,
    placeholderIp: PLACEHOLDER_SOURCE_IP,
    createEdit: ({ resource, name, value }) => {
      const { module, builds } = result.evaluated;
      const view = builds.find(({ address }) => address === resource)?.source;
      const isEditable = view && name === 'ssh_username' && value.kind === 'constant';
      return isEditable ? setConstant({ owner: { module }, view, name }, value.value) : undefined;
    },
    getOutline: (files) => buildOutline(files, [template.module]),
  };
}
