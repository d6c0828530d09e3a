import { DEFAULT_GRACE_PERIOD_MS } from '../model/defaults.ts';
import type { MaskedReport } from '../model/masked-report.ts';
import type { Report } from '../model/report.ts';
import { InputError } from '../util/input-error.ts';
import { diagnoseLive } from './diagnose/index.ts';
import type { LiveRequest } from './diagnose/request.ts';
import { waitForHost } from './wait/index.ts';

/** The query of Terraform's `external` data source. */
export interface ExternalQuery {
  request: LiveRequest;
  /** If set, the query waits for the host and returns this command's output. */
  command?: string;
}

/**
 * Builds the data source's result. Unknown values are omitted, so that Terraform fails where one is used instead of
 * passing on an empty string.
 */
function buildQueryResult(report: Report, stdout: string | undefined): Record<string, string | undefined> {
  const target = report.targets.at(-1);
  return {
    verdict: report.verdict,
    summary: report.summary,
    address: target?.attempts.at(-1)?.address ?? target?.context.host?.value,
    host_key: target?.symptom === 'host-key' ? undefined : target?.attempts.at(-1)?.hostKey?.publicKey,
    stdout,
  };
}

/** Runs a query. If `result` is absent, the command did not succeed, and `report` gives the reason. */
export async function runExternalQuery(
  { request, command }: ExternalQuery,
  signal?: AbortSignal,
): Promise<{ report: MaskedReport; result?: Record<string, string | undefined> }> {
  if (command === undefined) {
    const { report } = await diagnoseLive(request, { signal });
    return { report, result: buildQueryResult(report, report.verdict === 'ok' ? '' : undefined) };
  }
  const { report, stdout } = await waitForHost(request, { command, graceMs: DEFAULT_GRACE_PERIOD_MS, signal });
  if (stdout === undefined) return { report };
  if (stdout.includes('\ufffd')) {
    throw new InputError('not-text', "The command's output is not UTF-8 text: pipe it through base64.");
  }
  return { report, result: buildQueryResult(report, stdout.replace(/\r?\n$/, '')) };
}
