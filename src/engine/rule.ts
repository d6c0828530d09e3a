import type { Evidence } from '../model/evidence.ts';
import type { LogEvidence, LogFollowUp } from '../model/log.ts';
import type { FindingSet, RawFinding } from './finding.ts';
import type { Prediction, RuleContext, RuleResult } from './rule-context.ts';

/** `live`: the target exists now. `preflight`: a provisioner will connect to it. `scan`: it is one of a fleet. */
export type RuleMode = 'live' | 'preflight' | 'scan';

const DEFAULT_MODES: RuleMode[] = ['live', 'preflight'];

export interface TargetContext extends RuleContext {
  mode: RuleMode;
  /** The network model's prediction for the connection. */
  prediction: Prediction;
}

/** A finding about a configuration, whose `target` is the address of a resource or module. */
export type ConfigurationFinding = RawFinding & { target: string };

/** For each scope, the `evaluate` function of a rule. The scope says how often a rule runs, and on what. */
interface Evaluators {
  /** First for each connection, and again to simulate a fix. Each mode has one such rule: its network model. */
  path: (context: RuleContext) => Prediction;
  /** Once for each connection. */
  target: (context: TargetContext) => RuleResult;
  /** Once for each instance, with the first connection to it. */
  instance: (context: RuleContext) => RuleResult;
  /** Once for each preflight. */
  configuration: (evidence: Evidence) => ConfigurationFinding[];
  /** Once for each log. The `target` of a finding is the resource or host that failed, or else the log file. */
  log: (evidence: LogEvidence, followUp: LogFollowUp) => ConfigurationFinding[];
  /** Never: such a rule only registers the codes that the engine or an action adds to a report. */
  report: never;
}

export type RuleScope = keyof Evaluators;

export interface Rule<S extends RuleScope = RuleScope> {
  scope: S;
  /** The modes in which the rule runs. Default: `live` and `preflight`. */
  modes?: RuleMode[];
  /** The definition of every code that the rule owns. */
  findings: FindingSet[];
  evaluate?: Evaluators[S];
  /**
   * Rewrites `rawFindings`, all the findings of one connection so far, after the last rule of this scope has run.
   * Only for the scopes `target` and `instance`.
   */
  postprocess?: (rawFindings: RawFinding[], context: TargetContext) => RawFinding[];
}

/** Infers the types of `rule.evaluate` from `rule.scope`. */
export function defineRule<S extends RuleScope>(rule: Rule<S>): Rule<S> {
  return rule;
}

/** Selects the `rules` of one `scope` that run in `mode`, in their order. */
export function selectRules<S extends RuleScope>(rules: Rule[], scope: S, mode: RuleMode): Rule<S>[] {
  return rules.filter((rule): rule is Rule<S> => rule.scope === scope && (rule.modes ?? DEFAULT_MODES).includes(mode));
}
