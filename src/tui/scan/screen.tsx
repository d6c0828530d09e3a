import { useApp } from 'ink';
import { type ReactNode, useMemo, useState } from 'react';
import { formatScanProgress, type ScanHooks } from '../../actions/scan/request.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { Finding, TargetReport } from '../../model/report.ts';
import { renderSeverityLabel } from '../../reporters/labels.ts';
import { createSpan, joinBlocks, type Line, wrapText } from '../../reporters/line.ts';
import { formatTargetName } from '../../reporters/wording.ts';
import { InputError } from '../../util/input-error.ts';
import { bindKey } from '../components/keymap.tsx';
import { Cell, type List } from '../components/list.tsx';
import { FilterField } from '../components/prompt.tsx';
import { Screen } from '../components/screen.tsx';
import { ErrorMessage, Label, Lines, Title } from '../components/text.tsx';
import { createFilter } from '../filter.ts';
import { formatFindingMark, formatFindingWithFix, Summary, useCopyBinding } from '../findings.tsx';
import { useOnMount, useTask } from '../hooks/use-task.ts';
import { buildFleetTable } from './fleet-table.tsx';

interface ScanScreenProps {
  title?: string;
  runScan(hooks: ScanHooks): Promise<MaskedReport>;
  /** Receives the report of each completed scan. */
  onReport?(report: MaskedReport): void;
  /** When the diagnosis of a row connects to its instance. */
  probeMode: 'always' | 'on-request' | 'never';
  renderDiagnosis(target: TargetReport, shouldProbe: boolean, onBack: () => void): ReactNode;
}

type ScanState = { report?: MaskedReport; progress?: string; error?: string };
/** `cause` restricts the instances to those with that finding. */
type View = { tab: 'instances' | 'causes'; cause?: Finding };

const FIRST_ROWS = { instances: 0, causes: 0 };
const FILTER_PLACEHOLDER = 'name, ID, IP address, verdict or finding code';
const NOT_PROBED = 'The configuration allows SSH. No connection was attempted.';

/** A shared finding describes its first instance, and its fix may apply only to that instance. */
function isOwnFinding(finding: Finding, target: TargetReport | undefined): boolean {
  return target === undefined || finding.target === target.id;
}

function formatDetail(target: TargetReport | undefined, findings: Finding[], width: number): Line[] {
  if (target && findings.length === 0) return wrapText([], target.symptom ? 'SSH works.' : NOT_PROBED, width);
  const formatSharedFinding = (finding: Finding): Line[] => [
    [renderSeverityLabel(finding), createSpan(` ${finding.code}`, 'bold')],
    ...wrapText([createSpan('  ')], `${finding.cause ?? ''} Press Enter for this instance's own fix.`.trim(), width),
  ];
  return joinBlocks(
    findings.map((finding) =>
      isOwnFinding(finding, target) ? formatFindingWithFix(finding, width) : formatSharedFinding(finding),
    ),
  );
}

function formatDetailTitle(target: TargetReport): string {
  const { host, region, profile } = target.context;
  return [formatTargetName(target), host?.value, region?.value, profile && `profile ${profile.value}`]
    .filter(Boolean)
    .join('  ');
}

/** The instances of a scan, worst first, or the causes that they share. */
export function ScanScreen({
  title = 'sshwhy scan',
  runScan,
  onReport,
  probeMode,
  renderDiagnosis,
}: ScanScreenProps): ReactNode {
  const { exit } = useApp();
  const runTask = useTask();
  const [{ report, progress, error }, setScan] = useState<ScanState>({});
  const [{ tab, cause }, setView] = useState<View>({ tab: 'instances' });
  const [{ query, isEditingQuery }, setFilter] = useState({ query: '', isEditingQuery: false });
  const [selectedIndexes, setSelectedIndexes] = useState(FIRST_ROWS);
  const [diagnosis, setDiagnosis] = useState<{ target: TargetReport; shouldProbe: boolean }>();

  const startScan = (): void =>
    runTask(async (hooks) => {
      setScan({ report, progress: 'Scanning…' });
      const onProgress: ScanHooks['onProgress'] = (update) => setScan({ report, progress: formatScanProgress(update) });
      try {
        const result = await runScan({ ...hooks, onProgress });
        onReport?.(result);
        // There is no row to select, so the printed report is enough.
        if (!report && result.targets.length === 0) exit();
        setScan({ report: result });
        setView((view) => ({ tab: view.tab }));
        setSelectedIndexes(FIRST_ROWS);
      } catch (scanError) {
        if (!report || !(scanError instanceof InputError)) throw scanError;
        setScan({ report, error: scanError.message });
      }
    });
  useOnMount(startScan);

  const table = useMemo(() => buildFleetTable(report, cause), [report, cause]);
  const filterCauses = useMemo(
    () => createFilter(report?.findings ?? [], (finding) => [finding.code, finding.cause, finding.resource]),
    [report],
  );
  const instances = useMemo(() => table.filterRows(query).matches, [table, query]);
  const causes = useMemo(() => filterCauses(query).matches, [filterCauses, query]);
  const isCausesTab = tab === 'causes';
  const selectedIndex = selectedIndexes[tab];
  const { target, findings = [] } = isCausesTab
    ? { findings: causes.slice(selectedIndex, selectedIndex + 1) }
    : (instances[selectedIndex] ?? {});
  const copyBinding = useCopyBinding(findings.filter((finding) => isOwnFinding(finding, target)));

  if (diagnosis) return renderDiagnosis(diagnosis.target, diagnosis.shouldProbe, () => setDiagnosis(undefined));

  const isFiltered = isEditingQuery || query !== '';
  const header = (
    <>
      <Title title={title} details={[[...new Set(report?.scanned?.map(({ region }) => region))].join(', ')]} />
      {progress ? <Label styles={['bold', 'cyan']}>{progress}</Label> : report && <Summary report={report} />}
      {error && <ErrorMessage prefix="ERROR" message={error} />}
      {isFiltered && <FilterField value={query} placeholder={FILTER_PLACEHOLDER} isEditing={isEditingQuery} />}
    </>
  );
  if (!report) return <Screen header={header} />;

  const selectRow = (index: number): void => setSelectedIndexes((indexes) => ({ ...indexes, [tab]: index }));
  const setQuery = (value: string, isEditing = true): void => {
    if (value !== query) selectRow(0);
    setFilter({ query: value, isEditingQuery: isEditing });
  };
  const openView = (view: View): void => {
    setQuery('', isEditingQuery && !view.cause);
    if (view.cause !== cause) setSelectedIndexes((indexes) => ({ ...indexes, instances: 0 }));
    setView(view);
  };
  const openSelection = (shouldProbe = probeMode === 'always'): void => {
    setQuery(query, false);
    if (target) setDiagnosis({ target, shouldProbe });
    else if (findings[0]) openView({ tab: 'instances', cause: findings[0] });
  };
  const resetView = (): void => (isFiltered ? setQuery('', false) : cause && openView({ tab: 'causes' }));
  const otherTab = isCausesTab ? 'instances' : 'causes';
  const enterHint = isCausesTab ? 'list instances' : 'open';
  const bindings = [
    bindKey('enter', enterHint, "Open an instance's diagnosis, or list a cause's instances", () => openSelection()),
    bindKey('escape', isFiltered ? 'clear' : cause && 'back', 'Clear the filter, or go back to the causes', resetView),
    bindKey('tab', otherTab, 'Switch between instances and causes', () => openView({ tab: otherTab })),
  ];
  const probeBinding = bindKey('p', 'connect', 'Open the diagnosis and connect', () => openSelection(true));
  const letterBindings = [
    bindKey('/', 'filter', 'Filter the rows', () => setQuery(query)),
    ...(probeMode === 'on-request' && !isCausesTab ? [probeBinding] : []),
    copyBinding,
    bindKey('r', 'scan again', 'Scan again', () => progress || startScan()),
  ];

  const instancesTitle = cause ? `Instances with ${cause.code}` : 'Instances';
  const list: Pick<List, 'title' | 'rows' | 'renderRow'> = isCausesTab
    ? { title: 'Causes', rows: causes, renderRow: renderCauseRow }
    : { title: instancesTitle, rows: instances, renderRow: table.renderRow };
  const status = query && `${list.rows.length} of ${isCausesTab ? report.findings.length : table.rowCount} match`;
  return (
    <Screen
      header={header}
      list={{ ...list, status, selectedIndex, onSelect: selectRow }}
      detail={{
        title: target ? formatDetailTitle(target) : (findings[0]?.code ?? ''),
        id: String(selectedIndex),
        render: (width) => <Lines lines={formatDetail(target, findings, width)} />,
      }}
      bindings={isEditingQuery ? bindings : [...bindings, ...letterBindings]}
      textInput={isEditingQuery ? { value: query, onChange: setQuery } : undefined}
    />
  );
}

function renderCauseRow(finding: Finding): ReactNode {
  return <Cell>{[...formatFindingMark(finding), createSpan(finding.cause ?? finding.message)]}</Cell>;
}
