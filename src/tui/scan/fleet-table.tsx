import type { ReactNode } from 'react';
import type { Finding, Report, TargetReport } from '../../model/report.ts';
import { type FleetStatus, getFleetStatus, groupFindingsByTarget } from '../../model/verdict.ts';
import { formatWhyColumn } from '../../reporters/fleet.ts';
import { renderVerdictLabel } from '../../reporters/labels.ts';
import { measureMaxWidth } from '../../reporters/line.ts';
import { Cell, clampNameWidth, INSTANCE_ID_WIDTH, measureNameWidth } from '../components/list.tsx';
import { createFilter, type FilteredRows } from '../filter.ts';

interface InstanceRow {
  target: TargetReport;
  findings: Finding[];
  status: FleetStatus;
  reason: string;
}

export interface FleetTable {
  rowCount: number;
  filterRows(query: string): FilteredRows<InstanceRow>;
  renderRow(row: InstanceRow, rowWidth: number): ReactNode;
}

const STATUSES_BY_SEVERITY: FleetStatus[] = ['fail', 'unknown', 'ignored', 'ok'];
const STATUS_WIDTH = 'UNKNOWN'.length;
/** Fits the common finding codes. */
const REASON_WIDTH = 26;

function listFields({ target: { id, name, context }, status, reason }: InstanceRow): (string | undefined)[] {
  return [id, name, status, context.region?.value, context.profile?.value, context.host?.value, reason];
}

/** Builds the table of the instances in `report`, worst first. With `cause`, it has only the affected instances. */
export function buildFleetTable(report: Report | undefined, cause: Finding | undefined): FleetTable {
  const { targets = [], findings: allFindings = [] } = report ?? {};
  const findingsById = groupFindingsByTarget(allFindings);
  const affectedIds = cause && new Set([cause.target, ...(cause.otherTargets ?? [])]);
  const rows = targets
    .filter(({ id }) => affectedIds?.has(id) ?? true)
    .map((target): InstanceRow => {
      const findings = findingsById.get(target.id) ?? [];
      return {
        target,
        findings,
        status: getFleetStatus(target.verdict, findings),
        reason: formatWhyColumn(target, findings),
      };
    })
    .sort((left, right) => STATUSES_BY_SEVERITY.indexOf(left.status) - STATUSES_BY_SEVERITY.indexOf(right.status));
  const nameWidth = measureNameWidth(targets);
  const regions = [...new Set(targets.map(({ context }) => context.region?.value ?? ''))];
  const otherWidths = [
    STATUS_WIDTH,
    INSTANCE_ID_WIDTH,
    REASON_WIDTH,
    ...(regions.length > 1 ? [measureMaxWidth(regions)] : []),
  ];
  return {
    rowCount: rows.length,
    filterRows: createFilter(rows, listFields),
    renderRow: ({ target, status, reason }, rowWidth) => (
      <>
        <Cell width={STATUS_WIDTH}>{[renderVerdictLabel(status)]}</Cell>
        <Cell width={clampNameWidth(nameWidth, rowWidth, otherWidths)}>{target.name ?? '-'}</Cell>
        <Cell width={INSTANCE_ID_WIDTH}>{target.id}</Cell>
        {regions.length > 1 && <Cell width={measureMaxWidth(regions)}>{target.context.region?.value ?? ''}</Cell>}
        <Cell>{reason}</Cell>
      </>
    ),
  };
}
