import type { AddressSet } from '../model/address.ts';
import type { Target } from '../model/evidence.ts';
import { getKnownValue } from '../model/fact.ts';
import type { IacEvidence, ProvisioningState } from '../model/iac.ts';
import type { Instance } from '../model/instance.ts';
import { lookUpResource, type Network } from '../model/network.ts';
import type { Step } from '../model/report.ts';
import type { RawFinding } from './finding.ts';

export interface RuleContext {
  network: Network;
  target: Target;
  /** Absent for a host that is not known to be an instance. */
  instance?: Instance;
  now: number;
  /** Present when an infrastructure-as-code configuration was read. */
  iac?: IacEvidence;
}

export function createRuleContext(network: Network, target: Target, now: number, iac?: IacEvidence): RuleContext {
  const instance =
    target.instanceId === null ? undefined : getKnownValue(lookUpResource(network.instances, target.instanceId));
  const isSelectedByName = instance?.name && instance.name.toLowerCase() === target.requestedName?.toLowerCase();
  return {
    network,
    target,
    instance: isSelectedByName ? { ...instance, displayName: instance.name } : instance,
    now,
    iac,
  };
}

export type InstanceContext = RuleContext & { instance: Instance };

export interface RuleResult {
  findings: RawFinding[];
  steps: Step[];
}

/** The result that the AWS network model predicts for a connection. */
export interface Prediction extends RuleResult {
  /** `partial`: only some ephemeral ports or source IPs are allowed. `none`: there is no model of this host. */
  outcome: 'allows' | 'blocks' | 'partial' | 'unknown' | 'pending' | 'none';
  /** The source IPs that every hop allows, when some hop allows only a subset. */
  allowedSources?: AddressSet;
}

export const NO_PREDICTION: Prediction = { outcome: 'none', findings: [], steps: [] };

/** Returns `context` with the network of `provisioningState`, which is the network while a provisioner runs. */
export function applyProvisioningState(
  context: RuleContext,
  provisioningState: ProvisioningState | undefined,
): RuleContext {
  return provisioningState
    ? createRuleContext(provisioningState.network, context.target, context.now, context.iac)
    : context;
}
