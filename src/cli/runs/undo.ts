import { listOutstandingFixes, type UndoOptions, undoExpired, undoFix } from '../../actions/fix/undo.ts';
import { getAdditionResourceId } from '../../model/addition.ts';
import { SCHEMA_VERSION } from '../../model/report.ts';
import type { UndoChange, UndoReport } from '../../model/undo-report.ts';
import { renderJson } from '../../reporters/json.ts';
import { renderUndoPlan, renderUndoText } from '../../reporters/undo.ts';
import { InputError } from '../../util/input-error.ts';
import { isYes } from '../../util/prompt.ts';
import { EXIT_CODE } from '../exit-code.ts';
import type { AwsFlags } from '../flags.ts';
import { createTerminalPrompt } from '../terminal.ts';

interface UndoFlags extends AwsFlags {
  list?: boolean;
  expired?: boolean;
  yes?: boolean;
  json?: boolean;
}

function checkUsage(id: string | undefined, { list, expired, region }: UndoFlags): void {
  if (id !== undefined && (list || expired)) {
    throw new InputError('bad-usage', `A fix ID cannot be used with ${list ? '--list' : '--expired'}.`);
  }
  if (region !== undefined && !expired) {
    throw new InputError(
      'bad-usage',
      '--region needs --expired: a fix is reverted in the region of its journal entry.',
    );
  }
}

async function buildReport(id: string | undefined, flags: UndoFlags): Promise<UndoReport> {
  const { list, expired, yes, region, profile } = flags;
  const ask = createTerminalPrompt();
  let plannedChanges: UndoChange[] = [];
  const confirm: UndoOptions['confirm'] = async (changes) => {
    plannedChanges = changes;
    if (list || yes) return !list;
    process.stderr.write(renderUndoPlan(changes));
    if (!ask) throw new InputError('confirmation-required', 'Nothing was changed: without a terminal, pass --yes.');
    return isYes(await ask({ text: 'Revert them? [y/N]', isSecret: false }));
  };
  const options = { env: process.env, ask, region, profile, confirm };
  if (list && !expired) return { schemaVersion: SCHEMA_VERSION, ...listOutstandingFixes(options) };
  const results = await (expired ? undoExpired(options) : undoFix(id?.trim(), options));
  if (list) return { schemaVersion: SCHEMA_VERSION, expired: plannedChanges };
  if (!results) throw new InputError('declined', 'Nothing was changed.');
  return {
    schemaVersion: SCHEMA_VERSION,
    results: results.map(({ change, ...result }) => ({
      kind: change.kind,
      resource: getAdditionResourceId(change),
      ...result,
    })),
  };
}

export async function run(id: string | undefined, flags: UndoFlags): Promise<number> {
  checkUsage(id, flags);
  const report = await buildReport(id, flags);
  process.stdout.write(flags.json ? renderJson(report) : renderUndoText(report));
  const hasFailure = 'results' in report && report.results.some(({ outcome }) => outcome === 'failed');
  return hasFailure ? EXIT_CODE.fail : EXIT_CODE.ok;
}
