import { Box, useWindowSize } from 'ink';
import type { ReactNode } from 'react';
import type { Layer, StepStatus, TargetReport } from '../../model/report.ts';
import { renderStatusMark } from '../../reporters/labels.ts';
import { createSpan, type Line, measureLine, measureMaxWidth } from '../../reporters/line.ts';
import { Cell } from '../components/list.tsx';
import { Label } from '../components/text.tsx';
import { getWorstStatus } from '../findings.tsx';
import { getHostName, type StepRow } from './steps.ts';

type Direction = 'request' | 'return';

/** A node is in the return path only if it is stateless. A security group allows return traffic implicitly. */
const NODES: { label: string; layers: Layer[]; filtersReturnTraffic?: true }[] = [
  { label: 'IP', layers: ['address'] },
  { label: 'route', layers: ['route'], filtersReturnTraffic: true },
  { label: 'ACL', layers: ['nacl'], filtersReturnTraffic: true },
  { label: 'SG', layers: ['security-group'] },
  { label: 'TCP', layers: ['tcp'] },
  { label: 'SSH', layers: ['handshake', 'host-key', 'auth', 'shell'] },
];
/** Any other finding applies to both directions. */
const DIRECTION_BY_CODE: Record<string, Direction> = {
  'nacl-blocks-inbound': 'request',
  'nacl-partial-inbound': 'request',
  'nacl-blocks-return': 'return',
  'nacl-partial-return': 'return',
  'no-return-route': 'return',
};
const STATUSES_BY_SEVERITY: StepStatus[] = ['fail', 'unknown', 'warn', 'pending', 'pass', 'skipped'];
/** Leaves room for all nodes in 80 columns. */
const MAX_SOURCE_WIDTH = 12;
const DIRECTION_WIDTH = 'back '.length;

function findWorstStatus(statuses: StepStatus[]): StepStatus {
  return STATUSES_BY_SEVERITY.find((status) => statuses.includes(status)) ?? 'skipped';
}

function isForDirection(code: string, direction: Direction): boolean {
  return (DIRECTION_BY_CODE[code] ?? direction) === direction;
}

function getDirectionStatus(row: StepRow, direction: Direction): StepStatus {
  const problems = row.findings.filter(({ severity }) => severity !== 'note');
  const applicable = problems.filter(({ code }) => isForDirection(code, direction));
  if (applicable.length === problems.length || row.status === 'pass') return row.status;
  if (applicable.length > 0) return getWorstStatus(applicable);
  return isAllowedByAcl(row, direction) ? 'pass' : 'skipped';
}

/** Checks `direction` of a failing ACL step. A suppressed finding still leaves its code on a rule table. */
function isAllowedByAcl({ layer, tables = [], findings }: StepRow, direction: Direction): boolean {
  const codes = [...findings.map(({ code }) => code), ...tables.flatMap(({ findingCode }) => findingCode ?? [])];
  return layer === 'nacl' && !codes.some((code) => isForDirection(code, direction));
}

function formatNode(status: StepStatus, label: string): Line {
  return [
    renderStatusMark(status),
    createSpan(' '),
    status === 'fail' ? createSpan(label, 'bold', 'inverse', 'red') : createSpan(label),
  ];
}

/** Formats the nodes between a source and the target whose steps are `rows`, joined by `edge`. */
function formatPath(rows: StepRow[], direction: Direction, edge: string): Line {
  const nodes = NODES.flatMap(({ label, layers, filtersReturnTraffic }): Line => {
    const nodeRows = rows.filter(({ layer }) => layers.includes(layer));
    if (nodeRows.length === 0) return [];
    const node = formatNode(findWorstStatus(nodeRows.map((row) => getDirectionStatus(row, direction))), label);
    if (direction === 'return' && !filtersReturnTraffic)
      return [createSpan('─'.repeat(measureLine(node) + 2) + edge, 'dim')];
    return [createSpan(' '), ...node, createSpan(` ${edge}`, 'dim')];
  });
  const [start, end] = direction === 'request' ? [' ─', '→ '] : [' ←', '─ '];
  return [createSpan(start, 'dim'), ...nodes, createSpan(end, 'dim')];
}

/** Formats the jump hosts and the target, each with the worst status of its steps. */
function formatHostChain(rows: StepRow[], targets: TargetReport[]): Line {
  return targets.flatMap((target) => {
    const statuses = rows.filter((row) => row.target === target).map(({ status }) => status);
    const status = findWorstStatus(statuses);
    const isUntested = status === 'pass' && statuses.includes('skipped') && target.symptom === null;
    return [createSpan(' ─→ ', 'dim'), ...formatNode(isUntested ? 'skipped' : status, getHostName(target))];
  });
}

function DiagramRow({ title, source, path }: { title: string; source: string; path: Line }): ReactNode {
  return (
    <Box>
      <Box width={DIRECTION_WIDTH} flexShrink={0}>
        <Label styles={['dim']}>{title}</Label>
      </Box>
      <Box maxWidth={MAX_SOURCE_WIDTH} flexShrink={0}>
        <Label>{source}</Label>
      </Box>
      <Cell>{path}</Cell>
    </Box>
  );
}

/** The request and return paths of the hop that ends at `target`, below the chain of hosts if there are several. */
export function PathDiagram({ rows, target }: { rows: StepRow[]; target: TargetReport }): ReactNode {
  const { columns } = useWindowSize();
  const targets = [...new Set(rows.map((row) => row.target))];
  const previousTarget = targets[targets.indexOf(target) - 1];
  const source = previousTarget ? getHostName(previousTarget) : 'you';
  const hopRows = rows.filter((row) => row.target === target);
  const name = getHostName(target);
  const status = findWorstStatus(hopRows.filter(({ layer }) => layer === 'instance').map((row) => row.status));
  const destination = status === 'pass' || status === 'skipped' ? [createSpan(name)] : formatNode(status, name);
  const pathWidth = columns - 1 - DIRECTION_WIDTH - Math.min(MAX_SOURCE_WIDTH, measureMaxWidth([source]));
  const edge = measureLine([...formatPath(hopRows, 'request', '───'), ...destination]) <= pathWidth ? '───' : '─';
  return (
    <>
      {targets.length > 1 && <DiagramRow title="via" source="you" path={formatHostChain(rows, targets)} />}
      <DiagramRow title="out" source={source} path={[...formatPath(hopRows, 'request', edge), ...destination]} />
      <DiagramRow title="back" source={source} path={[...formatPath(hopRows, 'return', edge), createSpan(name)]} />
    </>
  );
}
