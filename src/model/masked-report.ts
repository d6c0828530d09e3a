import type { FixReportKeys } from './fix-plan.ts';
import type { Report } from './report.ts';

declare const isMasked: unique symbol;

/** A report with its secrets masked and its long text truncated. Only `actions/pipeline/` creates one. */
export type MaskedReport = Report & FixReportKeys & { readonly [isMasked]: true };
