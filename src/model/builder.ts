import type { Missing } from './fact.ts';
import type { SourceLocation } from './network.ts';

/** A setting of an image builder with which it cannot connect. */
export interface InvalidSetting {
  problem:
    | 'requires'
    | 'conflicts'
    | 'value'
    | 'cidr'
    | 'duration'
    | 'key'
    | 'encrypted-key'
    | 'removed'
    | 'missing-file'
    | 'environment'
    | 'port'
    | 'template-function';
  setting: string;
  /** The alternatives that `setting` requires, the setting that it conflicts with or is replaced by, or its allowed values. */
  others: readonly string[];
}

/** An issue in the settings of an image builder, which launches its own instance. `resource` is the ID of its target. */
export type BuilderIssue = { resource: string; location: SourceLocation } & (
  | ({ code: 'builder-setting-invalid' } & InvalidSetting)
  | { code: 'builder-setting-unknown'; setting: string; reason: Missing }
  | { code: 'builder-filter-count'; setting: string; count: number }
  | { code: 'builder-source-ip-mismatch'; setting: string; hasBastion: boolean }
  | { code: 'builder-environment-dropped'; setting: string; isResetBySudo: boolean }
  | { code: 'builder-script-not-run' }
  | { code: 'builder-tunnel-lost' }
  | { code: 'builder-private-ip-fallback' }
  | { code: 'builder-not-checked'; component: string }
  | { code: 'session-manager-assumed' }
);
