import { matchKey } from '../../engine/login/key.ts';
import { resolveLoginUser } from '../../engine/login/user.ts';
import { findDecisiveAttempt, getAttemptFailure, hasPassedStage } from '../../engine/observation.ts';
import { createRuleContext } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { Probe } from '../../model/probe.ts';
import type { SettingIssue } from '../../model/setting-issue.ts';
import { predictLive } from '../../rules/network/tunnels/index.ts';
import type { FoundInstance } from '../../sources/aws/index.ts';
import { importInstanceSearch } from '../../sources/aws/index.ts';
import type { AfterLogin, ClientSettings, JumpTransportFactory, LoginPlan } from '../../sources/ssh/index.ts';
import {
  findIgnoredProxy,
  findLocalRoute,
  importAnsibleChecks,
  importProbe,
  importSessionSettings,
  inspectOtherClient,
  type KeyRing,
  loadKeys,
} from '../../sources/ssh/index.ts';
import { collectHopAccessPaths } from './access-paths.ts';
import { type EvidenceBuilder, isPending } from './evidence-builder.ts';
import {
  type ConnectionHop,
  isConfiguredByAddress,
  RestartWithAddressError,
  resolveSettingsForAddress,
} from './hops.ts';
import { authorizeHost } from './host-restriction.ts';
import { identifyHop, reusePreviousEvidence, type StartConnection } from './identify.ts';
import { buildProxyKey, ProxyGate } from './proxy-gate.ts';
import type { LiveRequest } from './request.ts';
import { AWS_SHORT_WAIT_MS, type RunContext } from './run-context.ts';
import type { SharedRun } from './shared-run.ts';
import { collectTelemetry } from './telemetry.ts';

/** The tunnel through a jump host. Resolves to `null` if the login to the jump host fails. */
export type PendingTunnel = Promise<JumpTransportFactory | null>;

/**
 * A reachable host responds within this time. Waiting for the probe to end could leave no time to read the console
 * output.
 */
const NO_RESPONSE_DELAY_MS = 1000;

const NOT_REACHED_PROBE: Probe = { attempts: [], finished: true };

/** Returns the login user and the key that must be offered, or `undefined` while the AWS lookup is pending. */
function buildLoginPlan({ network, target }: EvidenceBuilder): LoginPlan | undefined {
  const { instance } = createRuleContext(network, target, 0);
  const user = getKnownValue(resolveLoginUser(target, instance));
  if (!user || [target.instanceId, target.keys, instance?.keyPair].some(isPending)) return undefined;
  const match = matchKey(target.keys, instance);
  return { user: user.value, preferredKey: match.kind === 'match' ? getKnownValue(match.key.fingerprint) : undefined };
}

/** Resolves with a plan for an explicitly given user if the host responds before AWS has identified it. */
async function buildLoginPlanWithoutAws({ budget, signal }: RunContext, builder: EvidenceBuilder): Promise<LoginPlan> {
  await builder.waitUntil(({ target }) => target.probe?.attempts.find(({ hostKey }) => hostKey));
  await budget.wait(2 * AWS_SHORT_WAIT_MS, signal);
  return builder.waitUntil(({ target: { user, instanceId } }) =>
    user && isPending(instanceId) ? { user: user.value } : undefined,
  );
}

function isProvenBlocked({ network, target }: EvidenceBuilder): true | undefined {
  return predictLive(createRuleContext(network, target, Date.now())).outcome === 'blocks' || undefined;
}

/**
 * Checks whether the console output can explain the failure. It shows boot failures and the keys that were installed.
 */
function shouldReadConsole(builder: EvidenceBuilder): boolean {
  const failure = getAttemptFailure(findDecisiveAttempt(builder.target.probe));
  if (!failure || failure.stage === 'command' || failure.stage === 'dns') return false;
  return failure.stage === 'tcp' ? failure.kind !== 'denied' && !isProvenBlocked(builder) : true;
}

/** Resolves if the host sends no banner although the network model predicts no blocker. */
async function waitForUnexplainedTimeout({ budget, signal }: RunContext, builder: EvidenceBuilder): Promise<void> {
  await builder.waitUntil(({ target }) => target.probe?.attempts[0]);
  await budget.wait(NO_RESPONSE_DELAY_MS, signal);
  await builder.waitUntil(({ network, target }) => {
    const attempt = target.probe?.attempts.at(-1);
    if (signal.aborted || attempt?.outcome !== 'running' || hasPassedStage(attempt, 'banner')) return undefined;
    const { outcome } = predictLive(createRuleContext(network, target, Date.now()));
    return (outcome !== 'blocks' && outcome !== 'pending') || undefined;
  });
}

/**
 * Returns the config file and alias that a suggested command needs to match the same ssh_config blocks as this
 * connection.
 */
function getConfigFacts(
  { sshConfig, jump }: LiveRequest,
  { settings, isAliased, query }: ConnectionHop,
): Partial<Target> {
  if (settings.name !== 'openssh') return {};
  // ssh cannot resolve a HostName that is an instance ID, and the alias would undo `-J none`.
  const isUsableAlias = isAliased && query.kind !== 'id' && jump !== 'none';
  return { ...(sshConfig && { sshConfigFile: sshConfig }), ...(isUsableAlias && { sshAlias: settings.alias }) };
}

/** Extends `afterLogin` with the checks of what Ansible needs, if the target of `builder` is an inventory host. */
async function addInventoryChecks(
  afterLogin: AfterLogin | undefined,
  builder: EvidenceBuilder,
): Promise<AfterLogin | undefined> {
  const { inventoryHost } = builder.target;
  const requirements = getKnownValue(inventoryHost?.requirements);
  if (!inventoryHost || !requirements) return afterLogin;
  return (await importAnsibleChecks()).addAnsibleChecks(afterLogin, requirements, (inspection) =>
    builder.update({ inventoryHost: { ...inventoryHost, inspection } }),
  );
}

/**
 * Collects all evidence about `hop` into `builder`. The returned `connection` settles once the probe has cleaned up.
 */
export function collectHopEvidence(
  run: RunContext,
  hop: ConnectionHop,
  builder: EvidenceBuilder,
  previousTunnel: PendingTunnel | undefined,
): { tunnel: PendingTunnel; connection: Promise<unknown>; completion: Promise<unknown> } {
  const { request, budget, signal, ask } = run;
  builder.update(getConfigFacts(request, hop));
  const keyRing: Promise<KeyRing> = loadKeys({
    settings: hop.settings,
    env: request.env,
    inlineKey: hop.key,
    ask: hop.settings.batchMode ? undefined : ask,
    timeoutMs: budget.remainingMs,
  });
  let startConnection: StartConnection = () => undefined;
  const connectionRequest = new Promise<Parameters<StartConnection>>((resolve) => {
    startConnection = (...connectArguments) => resolve(connectArguments);
  });
  const isReused = reusePreviousEvidence(run, hop, builder, startConnection);
  const identification = isReused ? Promise.resolve(undefined) : identifyHop(run, hop, builder, startConnection);
  const accessPathCollection = isReused ? Promise.resolve() : collectHopAccessPaths(run, builder, identification);

  const refetchInstance = async (): Promise<FoundInstance | undefined> => {
    const { instanceId: id, scope } = builder.target;
    if (!isReused || run.shouldSkipConsole || typeof id !== 'string') return undefined;
    const { findInstance } = await importInstanceSearch();
    return (
      getKnownValue(
        await findInstance(await run.getAwsSession(), { kind: 'id', text: id, id, region: scope?.region.value }),
      ) ?? undefined
    );
  };
  let consoleRead: Promise<string[]> | undefined;
  const readConsole = async (): Promise<string[]> => {
    const instance = (await identification) ?? (await refetchInstance().catch(() => undefined));
    if (!instance) return [];
    const facts = await instance.readConsole();
    builder.updateInstance({ console: facts });
    return getKnownValue(facts)?.hostKeys ?? [];
  };
  const getConsoleHostKeys = (): Promise<string[]> => {
    consoleRead ??= readConsole();
    return consoleRead;
  };

  const probeConnection = async (host: string, settings: ClientSettings): Promise<JumpTransportFactory | null> => {
    // A ProxyCommand that is written for an instance ID or Name tag does not apply to the instance's address.
    if (settings.proxyCommand && settings === hop.settings) builder.update({ sshAlias: settings.alias });
    const [{ probeHost }, { addRemoteSettingChecks, checkLocalSettings }, openTunnel] = await Promise.all([
      importProbe(),
      importSessionSettings(),
      previousTunnel,
    ]);
    if (openTunnel === null) {
      builder.update({ probe: NOT_REACHED_PROBE });
      return null;
    }
    const { via, instanceConnect } = request;
    const tunnelModule =
      (!hop.isJump || request.isForConnect) && (via || instanceConnect) ? await import('./tunnels.ts') : undefined;
    const transport = via
      ? await tunnelModule?.createTunnelTransport(run, builder, accessPathCollection)
      : openTunnel?.(host, settings.port.value);
    let nextTunnel: JumpTransportFactory | null = null;
    const onTunnel = (openedTunnel: JumpTransportFactory): void => {
      nextTunnel = openedTunnel;
    };
    let remoteIssues: SettingIssue[] = [];
    const afterLogin = addRemoteSettingChecks(
      await addInventoryChecks(run.afterLogin, builder),
      settings,
      request.env,
      (issues) => {
        remoteIssues = issues;
      },
    );
    const runProbe = (): Promise<Probe> =>
      probeHost({
        host,
        port: settings.port.value,
        settings,
        env: request.env,
        keyRing,
        signal,
        ask,
        fetchConsoleKeys: getConsoleHostKeys,
        password: hop.password,
        deadline: budget.endsAt,
        now: budget.now,
        singleAttempt: request.singleAttempt,
        transport,
        ephemeralKeySource: instanceConnect ? tunnelModule?.createEphemeralKeySource(run, builder) : undefined,
        login: Promise.race([builder.waitUntil(buildLoginPlan), buildLoginPlanWithoutAws(run, builder)]),
        blocked: builder
          .waitUntil(isProvenBlocked)
          .then(async () => (isReused ? undefined : (await run.getAwsSession()).roundTripMs)),
        onProgress: (progress) => builder.update({ probe: progress }),
        wrapTransport: run.createTransportWrapper?.({
          jumpHost: hop.isJump ? builder.target.id : undefined,
          isRelayed: previousTunnel !== undefined,
        }),
        ...(hop.isJump ? { onTunnel } : { pinnedKey: request.hostKey, scriptPath: request.scriptPath, afterLogin }),
      });
    const runSharedProbe = (shared: SharedRun): Promise<Probe> => {
      if (hop.isJump) return shared.jumpHosts.queueLogin(host, settings.port.value, runProbe);
      if (!settings.proxyCommand || transport) return runProbe();
      const proxyKey = buildProxyKey(settings.proxyCommand, [host, settings.alias]);
      const bannerReceived = builder.waitUntil(({ target }) =>
        target.probe?.attempts.find((attempt) => hasPassedStage(attempt, 'banner')),
      );
      return shared.getOrCompute(['proxy', proxyKey], () => new ProxyGate()).runProbe(runProbe, bannerReceived);
    };
    const probe = await (run.shared ? runSharedProbe(run.shared) : runProbe());
    const attempt = findDecisiveAttempt(probe);
    const localIssues = await checkLocalSettings(settings, {
      env: request.env,
      loginUser: attempt?.login?.user,
      checksForwards: !hop.isJump && attempt?.outcome === 'succeeded',
    });
    const settingIssues = [...localIssues, ...remoteIssues];
    builder.update({ probe, ...(settingIssues.length > 0 && { settingIssues }) });
    return nextTunnel;
  };
  const nextTunnel = Promise.race([connectionRequest, identification.then(() => undefined)]).then(
    async (connectArguments) => {
      if (connectArguments?.[1] && (await isConfiguredByAddress(request, hop, connectArguments[0])))
        throw new RestartWithAddressError(hop, connectArguments[0]);
      if (!connectArguments || !request.probe) {
        builder.update({ probe: null });
        return null;
      }
      const [host, isFromAws] = connectArguments;
      if (isFromAws) return probeConnection(host, await resolveSettingsForAddress(request, hop, host));
      return probeConnection(await authorizeHost(request, hop, builder, host, identification), hop.settings);
    },
  );

  // A failure to read the console output is rethrown where its result is awaited.
  const noResponse = request.singleAttempt ? undefined : waitForUnexplainedTimeout(run, builder);
  noResponse?.then(getConsoleHostKeys).catch(() => undefined);
  const telemetryCollection =
    noResponse && collectTelemetry(run, builder, hop.isJump, { identification, noResponse, probeEnd: nextTunnel });

  const collectFailureDetails = async (): Promise<void> => {
    await Promise.all([identification, nextTunnel]);
    const attempt = findDecisiveAttempt(builder.target.probe);
    const isDirect = !previousTunnel && !builder.target.proxy && !request.via;
    if (isDirect && attempt?.address && getAttemptFailure(attempt)?.stage === 'tcp') {
      builder.update({ localRoute: await findLocalRoute(attempt.address) });
    }
    const failedStage = getAttemptFailure(attempt)?.stage;
    if (isDirect && hop.settings.name === 'terraform' && (failedStage === 'dns' || failedStage === 'tcp')) {
      const { alias } = hop.settings;
      const hostNames = [alias, getKnownValue(builder.target.host)?.value ?? alias];
      const ignoredProxy = await findIgnoredProxy({ ...request, timeoutMs: budget.remainingMs }, hostNames);
      if (ignoredProxy) builder.update({ ignoredProxy });
    }
    if (!request.singleAttempt && shouldReadConsole(builder)) await getConsoleHostKeys();
  };
  const collectKeys = async (): Promise<void> => {
    const { keys } = await keyRing;
    builder.update({ keys });
    if (request.probe && !hop.isJump) {
      builder.update({ otherClient: await inspectOtherClient(request, hop.settings, keys) });
    }
  };
  const completion = Promise.all([collectKeys(), collectFailureDetails(), telemetryCollection, accessPathCollection]);
  return {
    tunnel: nextTunnel,
    connection: Promise.race([connectionRequest, identification]).then(() => nextTunnel),
    completion,
  };
}
