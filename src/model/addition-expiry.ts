import { parseRuleDescription } from './addition.ts';
import type { SecurityGroup } from './network.ts';

/** Checks whether a rule's description has an expiry at or before `now`. Its tags may record a later one. */
export function hasExpiredDescription({ ingress, egress }: SecurityGroup, now: number): boolean {
  return [ingress, egress].some((rules) =>
    rules.some(({ description }) => (parseRuleDescription(description)?.expiresAt ?? Infinity) <= now),
  );
}
