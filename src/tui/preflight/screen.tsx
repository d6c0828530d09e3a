import { type ReactNode, useMemo, useState } from 'react';
import type { PreflightResult } from '../../actions/preflight/index.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { Finding, TargetReport } from '../../model/report.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { groupFindingsByTarget } from '../../model/verdict.ts';
import { listFindingTables, renderContextLines, renderPathLines, renderTableLines } from '../../reporters/blocks.ts';
import { renderVerdictCell } from '../../reporters/labels.ts';
import { createSpan, indentLines, joinBlocks, type Line, measureMaxWidth, padCell } from '../../reporters/line.ts';
import { formatTargetName } from '../../reporters/wording.ts';
import { InputError } from '../../util/input-error.ts';
import { formatQuantity } from '../../util/text.ts';
import type { Pane } from '../components/detail-pane.tsx';
import { bindKey } from '../components/keymap.tsx';
import { Cell, type List } from '../components/list.tsx';
import { Screen } from '../components/screen.tsx';
import { ErrorMessage, Label, Lines, Title } from '../components/text.tsx';
import {
  formatFindingMark,
  formatFindingWithFix,
  formatTargetAssumptions,
  Summary,
  useCopyBinding,
} from '../findings.tsx';
import { useTask } from '../hooks/use-task.ts';
import { formatExcerpt } from './excerpt.ts';

interface PreflightScreenProps {
  path: string;
  initialResult: PreflightResult;
  runCheck(): Promise<PreflightResult>;
  /** Receives the outcome of each further check. */
  onOutcome?(outcome: MaskedReport | InputError): void;
}

type CheckState = { result: PreflightResult; checkCount: number; error?: string; isRunning?: boolean };

const FIRST_ROWS = { findings: 0, targets: 0 };

function formatFindingDetail({ report, outline }: PreflightResult, finding: Finding, width: number): Line[] {
  const { path = [] } = report.targets.find(({ id }) => id === finding.target) ?? {};
  const targetFindings = report.findings.filter(({ target }) => target === finding.target);
  return joinBlocks([
    formatFindingWithFix(finding, width, finding.location && formatExcerpt(outline, finding.location)),
    ...listFindingTables(path, finding, targetFindings).map((table) => indentLines(renderTableLines(table), 2)),
  ]);
}

function FindingRow({ finding, codeWidth }: { finding: Finding; codeWidth: number }): ReactNode {
  const { code, location, target } = finding;
  const locationText = createSpan(location ? `${formatSourceLocation(location)}  ` : '', 'cyan');
  return (
    <Cell>{[...formatFindingMark(finding), ...padCell(code, codeWidth + 2), locationText, createSpan(target)]}</Cell>
  );
}

function renderTargetRow(target: TargetReport): ReactNode {
  return <Cell>{[...renderVerdictCell(target.verdict), createSpan(formatTargetName(target))]}</Cell>;
}

/** The findings of a configuration, or its targets. */
export function PreflightScreen({ path, initialResult, runCheck, onOutcome }: PreflightScreenProps): ReactNode {
  const runTask = useTask();
  const [{ result, error, isRunning, checkCount }, setCheck] = useState<CheckState>({
    result: initialResult,
    checkCount: 1,
  });
  const [preferredTab, setPreferredTab] = useState<'findings' | 'targets'>('findings');
  const [selectedIndexes, setSelectedIndexes] = useState(FIRST_ROWS);

  const startCheck = (): void =>
    runTask(async () => {
      setCheck({ result, checkCount, isRunning: true });
      try {
        const nextResult = await runCheck();
        onOutcome?.(nextResult.report);
        setCheck({ result: nextResult, checkCount: checkCount + 1 });
        setSelectedIndexes(FIRST_ROWS);
      } catch (checkError) {
        if (!(checkError instanceof InputError)) throw checkError;
        onOutcome?.(checkError);
        setCheck({ result, checkCount: checkCount + 1, error: checkError.message });
      }
    });

  const { report } = result;
  const findingsById = useMemo(() => groupFindingsByTarget(report.findings), [report]);
  const codeWidth = useMemo(() => measureMaxWidth([...new Set(report.findings.map(({ code }) => code))]), [report]);
  const tab = report.findings.length > 0 ? preferredTab : 'targets';
  const selectedIndex = selectedIndexes[tab];
  const target = tab === 'targets' ? report.targets[selectedIndex] : undefined;
  const findings = target
    ? (findingsById.get(target.id) ?? [])
    : report.findings.slice(selectedIndex, selectedIndex + 1);
  const copyBinding = useCopyBinding(findings);

  const recheckDescription = 'Check again after an edit. A saved plan must be regenerated first';
  const recheckBinding = bindKey('r', 'check again', recheckDescription, () => isRunning || startCheck());
  const header = (
    <>
      <Title
        title="sshwhy preflight"
        details={[path, formatQuantity(report.targets.length, 'target'), checkCount > 1 && `check ${checkCount}`]}
      />
      {isRunning && <Label styles={['bold', 'cyan']}>Checking…</Label>}
      {error && <ErrorMessage prefix="ERROR" message={error} />}
      {!isRunning && !error && <Summary report={report} />}
    </>
  );
  // The previous report is out of date.
  if (isRunning || error) return <Screen header={header} bindings={[recheckBinding]} />;

  const detail: Pane = {
    title: target ? formatTargetName(target) : (findings[0]?.target ?? ''),
    id: `${checkCount}/${tab}/${selectedIndex}`,
    render: (width) => (
      <Lines
        lines={joinBlocks([
          renderPathLines(target?.path ?? [], width),
          renderContextLines(target?.context ?? {}, width),
          ...findings.map((finding) => formatFindingDetail(result, finding, width)),
          target ? formatTargetAssumptions(report, target.id, width) : [],
        ])}
      />
    ),
  };
  const renderFindingRow = (finding: Finding): ReactNode => <FindingRow finding={finding} codeWidth={codeWidth} />;
  const list: List = {
    ...(tab === 'findings'
      ? { title: 'Findings', rows: report.findings, renderRow: renderFindingRow }
      : { title: 'Targets', rows: report.targets, renderRow: renderTargetRow }),
    selectedIndex,
    onSelect: (index) => setSelectedIndexes({ ...selectedIndexes, [tab]: index }),
  };
  const otherTab = tab === 'findings' ? 'targets' : 'findings';
  const hasOtherTab = report[otherTab].length > 0;
  const switchTab = (): void => setPreferredTab(hasOtherTab ? otherTab : preferredTab);
  const bindings = [
    recheckBinding,
    copyBinding,
    bindKey('tab', hasOtherTab && otherTab, 'Switch between findings and targets', switchTab),
    bindKey('enter', 'expand', 'Expand the detail pane', detail),
  ];
  return <Screen header={header} list={list} detail={detail} bindings={bindings} />;
}
