import type { Missing } from './fact.ts';
import type { Network } from './network.ts';

/** The evidence of a scan that does not belong to one target. */
export interface FleetEvidence {
  /** The regions that were listed. */
  regions: ListedRegion[];
  /** The requested Regions and profiles that could not be scanned. */
  skippedScopes: SkippedScope[];
  /** A description of the filters, for display. */
  filter?: string;
}

export interface ListedRegion {
  region: string;
  profile?: string;
  /** Failed calls by table. They are kept per Region, because all Regions share one `Network`. */
  missingReasons: Partial<Record<keyof Network, Missing>>;
}

export interface SkippedScope {
  /** A region, a profile, or both. */
  scopeLabel: string;
  reason: string;
}

export function formatScopeLabel(region: string | undefined, profile: string | undefined): string {
  return [region, profile && `profile ${profile}`].filter(Boolean).join(' of ');
}
