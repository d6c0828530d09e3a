import type { PreflightResult } from '../../actions/preflight/index.ts';
import { checkPaths } from '../../actions/preflight/paths.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { PreflightRunRequest } from '../../model/preflight.ts';
import type { InputError } from '../../util/input-error.ts';
import { formatShortList } from '../../util/text.ts';
import { runApp } from '../app.tsx';
import { PreflightScreen } from './screen.tsx';

/** Shows `initialResult` until the user quits. Returns the last check's report, or throws that check's error. */
export async function runPreflightTui(
  request: PreflightRunRequest,
  initialResult: PreflightResult,
): Promise<MaskedReport> {
  const outcome = await runApp<MaskedReport | InputError>((setResult) => (
    <PreflightScreen
      path={formatShortList(request.paths)}
      initialResult={initialResult}
      runCheck={() => checkPaths(request)}
      onOutcome={setResult}
    />
  ));
  if (outcome instanceof Error) throw outcome;
  return outcome ?? initialResult.report;
}
