import { defineFinding, defineFindings } from '../../engine/finding.ts';
import type { HclAttributeValues } from '../../engine/fix/hcl.ts';
import { findAcceptedKey, isExplicitKey, isKeyRejectedByClient } from '../../engine/login/key.ts';
import {
  findDecisiveAttempt,
  getAttemptFailure,
  hasPassedStage,
  isResponseFromOtherHost,
} from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import { getKnownValue } from '../../model/fact.ts';
import type { ConnectionAttempt, LocalKey } from '../../model/probe.ts';
import { buildKeyFileExpression, createConnectionBlockFix } from './fixes.ts';

interface ClientDifference {
  reason: string;
  /** The connection block arguments that compensate for the difference. */
  attributes?: HclAttributeValues;
}

const findings = defineFindings({
  'only-one-client': defineFinding<{ workingClient: string; failingClient: string; reasons: string[] }>({
    layer: 'auth',
    severity: 'note',
    formatSummary: ({ workingClient, failingClient }) =>
      `The login that works for ${workingClient} does not work for ${failingClient}.`,
    formatMessage: ({ workingClient, failingClient, reasons }) =>
      `${failingClient} would not log in the way ${workingClient} does: ${reasons.join('; ')}.`,
  }),
});

function describeKeyRejection(key: LocalKey | undefined, { otherClient }: Target): string | undefined {
  const keyProblem = otherClient?.keyProblems.find((entry) => entry.key === key?.label);
  return keyProblem && `it rejects ${keyProblem.key} (${keyProblem.problem.detail})`;
}

function listSshConfigDifferences({ otherClient }: Target, key: LocalKey | undefined): ClientDifference[] {
  if (!otherClient) return [];
  const { user, port, hostName, proxy, keys } = otherClient.fromSshConfig;
  const createDifference = (setting: string, attributes?: HclAttributeValues): ClientDifference[] => [
    { reason: `it never reads ssh_config's ${setting}`, attributes },
  ];
  return [
    ...(hostName ? createDifference(`HostName ${hostName}`, { host: hostName }) : []),
    ...(user && user !== 'root' ? createDifference(`User ${user}`, { user }) : []),
    ...(port ? createDifference(`Port ${port}`, { port }) : []),
    ...(proxy ? createDifference(`${proxy} (it has bastion_host and proxy_host instead)`) : []),
    ...(key && keys.includes(key.label)
      ? createDifference(`IdentityFile ${key.label}`, { private_key: buildKeyFileExpression(key.label) })
      : []),
  ];
}

function listAgentDifferences({ otherClient }: Target, key: LocalKey | undefined): ClientDifference[] {
  if (key?.origin !== 'agent' || !otherClient?.agentMismatch) return [];
  if (otherClient.agentMismatch === 'other-socket') {
    return [{ reason: `${key.label} came from an agent other than SSH_AUTH_SOCK, the only agent that it uses` }];
  }
  const reason = `${key.label} came from the agent, which it uses only while private_key is unset`;
  return [{ reason, attributes: { agent: true } }];
}

function listTerraformBlockers(target: Target, { login, bySystemSsh }: ConnectionAttempt): ClientDifference[] {
  const key = findAcceptedKey(target, login);
  const problem = describeKeyRejection(key, target);
  // Only the built-in client's attempt, which precedes the system ssh's, lists the unsupported identities.
  const unsupportedIdentities =
    bySystemSsh &&
    target.probe?.attempts.find((attempt) => attempt.login?.unsupportedIdentities)?.login?.unsupportedIdentities;
  const unsupportedReason = `it does not discover certificates, and uses a hardware key only through the agent (${(unsupportedIdentities || []).join(', ')})`;
  return [
    ...listSshConfigDifferences(target, problem ? undefined : key),
    ...(problem ? [{ reason: problem }] : []),
    ...listAgentDifferences(target, key),
    ...(unsupportedIdentities ? [{ reason: unsupportedReason }] : []),
  ];
}

function listOpenSshBlockers(target: Target, { login }: ConnectionAttempt): ClientDifference[] {
  const reason = describeKeyRejection(findAcceptedKey(target, login), target);
  return reason ? [{ reason }] : [];
}

/** Lists the key files that the selected client rejects and the other client can read. */
function listKeyFormatDifferences(target: Target): ClientDifference[] {
  if (!target.otherClient) return [];
  return (getKnownValue(target.keys) ?? [])
    .filter((key) => isExplicitKey(key) && key.origin !== 'connection' && key.problem?.kind !== 'unreadable')
    .filter((key) => isKeyRejectedByClient(key, target) && !describeKeyRejection(key, target))
    .map(({ label }) => ({ reason: `it rejects ${label}, which the other client can read` }));
}

/** Reports login differences between OpenSSH and Terraform. `loginRule` reports the selected client's own failure. */
export const clientsRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate(context): RuleResult {
    const { target } = context;
    const attempt = findDecisiveAttempt(target.probe);
    if (!attempt || isResponseFromOtherHost(context)) return { findings: [], steps: [] };
    const isTerraform = target.client === 'terraform';
    const [selectedClient, otherClient] = isTerraform ? ['Terraform', 'ssh'] : ['ssh', 'Terraform'];
    const isLoggedIn = hasPassedStage(attempt, 'login');
    const denialDifferences = getAttemptFailure(attempt)?.kind === 'denied' ? listKeyFormatDifferences(target) : [];
    const differences = isLoggedIn
      ? (isTerraform ? listOpenSshBlockers : listTerraformBlockers)(target, attempt)
      : denialDifferences;
    if (differences.length === 0) return { findings: [], steps: [] };

    const attributes: HclAttributeValues = Object.assign({}, ...differences.map((difference) => difference.attributes));
    const details =
      Object.keys(attributes).length > 0
        ? { fix: createConnectionBlockFix('For Terraform, set these arguments explicitly.', attributes) }
        : {};
    const [workingClient, failingClient] = isLoggedIn ? [selectedClient, otherClient] : [otherClient, selectedClient];
    const reasons = differences.map(({ reason }) => reason);
    return {
      findings: [findings.create('only-one-client', { workingClient, failingClient, reasons }, details)],
      steps: [],
    };
  },
});
