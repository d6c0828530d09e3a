import type { RawFinding } from '../../../engine/finding.ts';
import type { KeyMatch } from '../../../engine/login/key.ts';
import type { RuleContext } from '../../../engine/rule-context.ts';
import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { LocalKey, LoginAttempt } from '../../../model/probe.ts';

export interface LoginDenial {
  context: RuleContext;
  login: LoginAttempt;
  match: KeyMatch;
}

/** Returns the findings for `denial`, or `undefined` if this explainer does not apply. */
export type DenialExplainer = (denial: LoginDenial) => RawFinding[] | undefined;

export function isKeyOffered(key: LocalKey, login: LoginAttempt): boolean {
  return !isMissing(key.fingerprint) && login.offeredKeys.includes(key.fingerprint);
}

export function listOfferedKeys({ context, login }: LoginDenial): LocalKey[] {
  return (getKnownValue(context.target.keys) ?? []).filter((key) => isKeyOffered(key, login));
}

export function isPublicKeyAuthUnavailable({ methods }: LoginAttempt): boolean {
  return methods.length > 0 && !methods.includes('publickey');
}
