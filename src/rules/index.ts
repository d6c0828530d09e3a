import type { FindingDefinition } from '../engine/finding.ts';
import { selectEvidenceAdditions } from '../engine/fix/additions.ts';
import { evaluateEvidence } from '../engine/index.ts';
import { reportRule } from '../engine/report-rule.ts';
import type { Rule } from '../engine/rule.ts';
import type { AdditionSelection } from '../model/addition.ts';
import type { AssignmentEditor } from '../model/assignment.ts';
import type { Evidence } from '../model/evidence.ts';
import type { Report } from '../model/report.ts';
import { ansibleRule } from './auth/ansible.ts';
import { clientsRule } from './auth/clients.ts';
import { loginRule } from './auth/login.ts';
import { shellRule } from './auth/shell.ts';
import { goalsRule } from './connection/goals.ts';
import { handshakeRule } from './connection/handshake.ts';
import { hostKeyRule } from './connection/host-key.ts';
import { indirectRule } from './connection/indirect.ts';
import { localRouteRule } from './connection/local-route.ts';
import { sshConfigRule } from './connection/ssh-config.ts';
import { tcpRule } from './connection/tcp.ts';
import { telemetryRule } from './connection/telemetry.ts';
import { hostFirewallRule } from './host-firewall/index.ts';
import { hostLoginRule } from './host-login/index.ts';
import { builderSettingsRule } from './iac/builder-settings.ts';
import { connectionBlockRule } from './iac/connection-block.ts';
import { invalidConfigurationRule } from './iac/invalid-configuration.ts';
import { keyPairsRule } from './iac/key-pairs.ts';
import { networkResourcesRule } from './iac/network-resources.ts';
import { planRule } from './iac/plan.ts';
import { providerAliasesRule } from './iac/providers/aliases.ts';
import { providerSourcesRule } from './iac/providers/sources.ts';
import { providerVersionsRule } from './iac/providers/versions.ts';
import { templatesRule } from './iac/templates.ts';
import { unreadInputsRule } from './iac/unread-inputs.ts';
import { awsLookupRule } from './instance/aws-lookup.ts';
import { cloudInitRule } from './instance/cloud-init.ts';
import { guestRule } from './instance/guest.ts';
import { inspectionOfferRule } from './instance/inspection-offer.ts';
import { LOG_RULES } from './log/index.ts';
import { expiredRulesRule } from './network/expired-rules.ts';
import { exposureRule } from './network/exposure/index.ts';
import { narrowingRule } from './network/exposure/narrowing.ts';
import { historyRule } from './network/history/index.ts';
import { pathRule } from './network/path.ts';
import { provisionerPathRule } from './network/provisioning/index.ts';
import { alternativePathRule, configuredEndpointRule } from './network/tunnels/alternative-path.ts';
import { privateInstanceRule } from './network/tunnels/private-instance.ts';
import { commandConnectionRule } from './scripts/command-connection.ts';
import { scriptsRule } from './scripts/index.ts';
import { localSshRule } from './scripts/local-ssh.ts';
import { launchTemplatesRule, userDataRule } from './user-data/index.ts';

/** Every rule. Within a scope, rules run in this order, which for `target` is the order of the path. */
export const RULES: Rule[] = [
  pathRule,
  provisionerPathRule,

  connectionBlockRule,
  builderSettingsRule,
  configuredEndpointRule,
  localRouteRule,
  sshConfigRule,
  awsLookupRule,
  guestRule,
  tcpRule,
  hostFirewallRule,
  indirectRule,
  alternativePathRule,
  privateInstanceRule,
  historyRule,
  handshakeRule,
  telemetryRule,
  hostKeyRule,
  loginRule,
  commandConnectionRule,
  clientsRule,
  shellRule,
  cloudInitRule,
  goalsRule,
  ansibleRule,
  hostLoginRule,
  inspectionOfferRule,

  scriptsRule,
  userDataRule,
  narrowingRule,
  exposureRule,
  expiredRulesRule,

  providerVersionsRule,
  providerSourcesRule,
  providerAliasesRule,
  keyPairsRule,
  networkResourcesRule,
  localSshRule,
  planRule,
  templatesRule,
  launchTemplatesRule,
  invalidConfigurationRule,
  unreadInputsRule,

  reportRule,
  ...LOG_RULES,
];

/** The definition of every finding, by code. */
export const FINDING_DEFINITIONS: Record<string, FindingDefinition> = Object.assign(
  {},
  ...RULES.flatMap(({ findings }) => findings.map(({ definitions }) => definitions)),
);

export const FINDING_CODES: string[] = Object.keys(FINDING_DEFINITIONS);

/** Builds the report for `evidence` with every rule. */
export function diagnose(evidence: Evidence, createEdit?: AssignmentEditor): Report {
  return evaluateEvidence(RULES, evidence, createEdit);
}

/** Selects from `evidence` the changes that `fix` applies and the fixes that it only prints. */
export function selectAdditions(evidence: Evidence): AdditionSelection {
  return selectEvidenceAdditions(RULES, evidence);
}
