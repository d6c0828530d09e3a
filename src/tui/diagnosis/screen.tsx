import { type ReactNode, useState } from 'react';
import type { Finding } from '../../model/report.ts';
import { renderContextLines, renderStepPrefix } from '../../reporters/blocks.ts';
import { createSpan, joinBlocks, type Line, measureMaxWidth } from '../../reporters/line.ts';
import type { Pane } from '../components/detail-pane.tsx';
import { bindKey } from '../components/keymap.tsx';
import { Cell, type List } from '../components/list.tsx';
import { Screen } from '../components/screen.tsx';
import { ErrorMessage, Lines } from '../components/text.tsx';
import { formatTargetAssumptions, useCopyBinding } from '../findings.tsx';
import { useNotice } from '../hooks/app-state.ts';
import { FindingPage } from './finding-page.tsx';
import { DiagnosisHeader } from './header.tsx';
import { PlanScreen } from './plan-screen.tsx';
import { type FixFormat, formatStepDetail, getFixSnippet, StepDetail } from './step-detail.tsx';
import { findDefaultRow, getHostName, listStepRows, type StepRow } from './steps.ts';
import { formatTimeline } from './timeline.ts';
import { useAccess } from './use-access.ts';
import { useCheckBindings } from './use-check-bindings.ts';
import { type DiagnosisProps, useChecks } from './use-checks.ts';

/** Enough to distinguish a jump host from the target. */
const MAX_HOST_WIDTH = 14;

/** The steps of the path to one target, and the detail of the selected step. */
export function DiagnosisScreen(props: DiagnosisProps): ReactNode {
  const checks = useChecks(props);
  const access = useAccess(props, checks);
  const showNotice = useNotice();
  const [fixFormat, setFixFormat] = useState<FixFormat>();
  // A manual selection lasts until the report's summary changes. Otherwise the root cause is selected.
  const [selection, setSelection] = useState<{ rowId?: string; summary?: string }>({});

  const { result, partialReport, history, error } = checks;
  const report = result?.report ?? partialReport;
  const summary = result?.report.summary;
  // Later evidence can invalidate a finding, so a partial report shows none.
  const rows = listStepRows(report).map((row) => (result ? row : { ...row, findings: [] }));
  const selectedRow =
    rows.find(({ id }) => id === selection.rowId && summary === selection.summary) ?? findDefaultRow(rows, report);

  /** Lists the selected row's findings that satisfy `predicate`, or else the report's first one that does. */
  const selectFindings = (predicate: (finding: Finding) => unknown): Finding[] => {
    const rowFindings = selectedRow?.findings.filter(predicate) ?? [];
    return rowFindings.length > 0 ? rowFindings : (result?.report.findings.filter(predicate).slice(0, 1) ?? []);
  };
  const fixableFindings = selectFindings((finding) => getFixSnippet(finding, undefined));
  const dualFormatFinding = fixableFindings.find(({ fix }) => fix?.terraform && fix.commands.length > 0);
  const isTerraformShown =
    dualFormatFinding && getFixSnippet(dualFormatFinding, fixFormat) === dualFormatFinding.fix?.terraform;
  const findingCodes = [...new Set(selectFindings(() => true).map(({ code }) => code))];
  const toggleFixFormat = (): void =>
    dualFormatFinding
      ? setFixFormat(isTerraformShown ? 'command' : 'terraform')
      : showNotice('This fix has no other format.');

  const documentation = findingCodes.length > 0 && {
    title: 'Documentation',
    render: (width: number) => findingCodes.map((code) => <FindingPage key={code} findingCode={code} width={width} />),
  };
  const explainFindings = documentation || ((): void => showNotice('No finding to explain.'));
  const timeline = createOverlay('Timeline', (width) => formatTimeline(history, width));
  const settings = createOverlay('Settings', (width) =>
    joinBlocks([
      renderContextLines(selectedRow?.target.context ?? {}, width),
      report ? formatTargetAssumptions(report, selectedRow?.target.id, width) : [],
    ]),
  );
  const expandedDetail = createOverlay('Detail', (width) =>
    selectedRow ? formatStepDetail(selectedRow, fixFormat, width, Infinity) : [],
  );
  const formatHint = dualFormatFinding && (isTerraformShown ? 'AWS CLI' : 'Terraform');
  const bindings = [
    ...access.bindings,
    useCopyBinding(fixableFindings, (finding) => getFixSnippet(finding, fixFormat)),
    bindKey('f', formatHint, 'Switch the fix between AWS CLI and Terraform', toggleFixFormat),
    ...useCheckBindings(props, checks),
    bindKey('e', documentation && 'explain', "Explain: show the finding's documentation", explainFindings),
    bindKey('t', 'timeline', 'Show the timeline of checks and connection attempts', timeline),
    bindKey('enter', 'expand', 'Expand the detail pane', expandedDetail),
    bindKey('v', 'settings', 'Show the settings and the origin of each', settings),
  ];
  const selectRow = (index: number): void => setSelection({ rowId: rows[index]?.id, summary });

  if (access.confirmation) return <PlanScreen name={props.source.name} {...access.confirmation} />;
  return (
    <Screen
      header={
        <DiagnosisHeader source={props.source} checks={checks} access={access} rows={rows} selectedRow={selectedRow} />
      }
      list={selectedRow && createPathList(rows, selectedRow, selectRow)}
      detail={{
        title: selectedRow?.title ?? '',
        id: selectedRow?.id,
        render: (width, height) =>
          selectedRow ? (
            <StepDetail row={selectedRow} fixFormat={fixFormat} history={history} width={width} height={height} />
          ) : (
            error && <ErrorMessage message={error} />
          ),
      }}
      bindings={bindings}
      onBack={props.onBack}
    />
  );
}

function createOverlay(title: string, format: (width: number) => Line[]): Pane {
  return { title, render: (width) => <Lines lines={format(width)} /> };
}

function createPathList(rows: StepRow[], selectedRow: StepRow, onSelect: List['onSelect']): List<StepRow> {
  const hasJumpHosts = rows.some(({ target }) => target !== selectedRow.target);
  const hostWidth = Math.min(MAX_HOST_WIDTH, measureMaxWidth(rows.map(({ target }) => getHostName(target))));
  return {
    title: 'Path',
    rows,
    selectedIndex: rows.indexOf(selectedRow),
    onSelect,
    renderRow: (row) => (
      <>
        {hasJumpHosts && <Cell width={hostWidth}>{[createSpan(getHostName(row.target), 'dim')]}</Cell>}
        <Cell>
          {[
            ...renderStepPrefix(row, rows),
            row === selectedRow ? createSpan(row.summary, 'bold') : createSpan(row.summary),
          ]}
        </Cell>
      </>
    ),
  };
}
