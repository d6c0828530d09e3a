import type { TimeoutOptions } from '../../util/deadline.ts';
import type { Environment } from '../../util/environment.ts';
import type { Prompter } from '../../util/prompt.ts';
import { formatQuantity } from '../../util/text.ts';

export interface InstanceFilter {
  Name: string;
  Values: string[];
}

export interface ScanRequest extends TimeoutOptions {
  /** If empty, each profile's default region. `all` selects every enabled region. */
  regions: string[];
  /** If empty, the credentials that the AWS CLI would use. */
  profiles: string[];
  filters: InstanceFilter[];
  source?: string;
  /** Comma-separated jump hosts through which every instance is reached. `source` then connects to the first. */
  jump?: string;
  port?: number;
  probe: boolean;
  user?: string;
  identities: string[];
  snapshot?: string;
  save?: string;
  /** Codes of findings to report as notes. */
  ignore?: string[];
  env: Environment;
}

export interface ScanProgress {
  stage: 'listing' | 'probing';
  /** The number of regions listed or instances probed, depending on `stage`. */
  done: number;
  total: number;
  /** The number of instances found so far. */
  instanceCount: number;
}

export function formatScanProgress({ stage, done, total, instanceCount }: ScanProgress): string {
  if (stage === 'probing') return `Connecting: ${done} of ${formatQuantity(total, 'instance')}`;
  return `Listing: ${done} of ${formatQuantity(total, 'region')}, ${formatQuantity(instanceCount, 'instance')}`;
}

export interface ScanHooks {
  signal?: AbortSignal;
  ask?: Prompter;
  onProgress?: (progress: ScanProgress) => void;
}

/** Returns the distinct, lower-case names in `regions`, whose entries may be comma-separated. */
export function parseRegionNames({ regions }: ScanRequest): string[] {
  return [...new Set(regions.flatMap((name) => name.split(',')).map((name) => name.trim().toLowerCase()))];
}
