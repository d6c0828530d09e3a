import type { Evidence } from '../../../model/evidence.ts';
import { createMissingFact, type Missing } from '../../../model/fact.ts';
import type { Network } from '../../../model/network.ts';
import { type Ec2Responses, normalizeResponses } from '../../aws/index.ts';
import { createSnapshotError, wrapSnapshotErrors } from '../json.ts';
import { validateEvidence } from '../schema.ts';
import { BY_OWNER_KEYS, collectPrefixListEntries, collectTransitRoutes, indexByTransitTable } from './by-owner.ts';
import { type Capture, readCaptures } from './files.ts';
import { createTruncatedFact, mergeCapturedLists } from './lists.ts';
import { formatCaptureCommand, RESPONSE_KINDS, type ResponseKind } from './response-kinds.ts';

const OPTIONS_KEY = 'VpcBlockPublicAccessOptions';
const RESPONSE_KEYS = [...RESPONSE_KINDS.map(({ key }) => key), ...BY_OWNER_KEYS, OPTIONS_KEY];

type MissingReasons = Map<keyof Network, Missing>;

function createUncapturedFact(kind: Pick<ResponseKind, 'operation' | 'flags'>): Missing {
  return createMissingFact(`the directory has no output of ${formatCaptureCommand(kind)}`);
}

function buildResponses(captures: Capture[]): { responses: Ec2Responses; missingReasons: MissingReasons } {
  const responses: Record<string, unknown> = {};
  const missingReasons: MissingReasons = new Map();
  let tableIds: string[] = [];
  for (const kind of RESPONSE_KINDS) {
    const list = mergeCapturedLists(captures, kind);
    responses[kind.operation] = list ? { [kind.key]: list.items } : createUncapturedFact(kind);
    if (list && kind.key === 'TransitGatewayRouteTables') tableIds = list.items.map((item) => String(item[kind.id]));
    if (!list?.truncatedFile) continue;
    const missingReason = createTruncatedFact(list.truncatedFile, formatCaptureCommand(kind));
    if (!kind.tables) responses[kind.operation] = missingReason;
    for (const table of kind.tables ?? []) missingReasons.set(table, missingReason);
  }

  // The response does not name its Region or account, so conflicting settings cannot be assigned to subnets.
  const options = captures.filter(({ json }) => OPTIONS_KEY in json).map(({ json }) => json[OPTIONS_KEY]);
  const modes = new Set(options.map((option) => (option as Record<string, unknown>).InternetGatewayBlockMode));
  const operation = `Describe${OPTIONS_KEY}`;
  if (modes.size > 1)
    responses[operation] = createMissingFact("the directory's files disagree about Block Public Access");
  else responses[operation] = modes.size ? { [OPTIONS_KEY]: options[0] } : createUncapturedFact({ operation });

  responses.GetManagedPrefixListEntries = collectPrefixListEntries(captures);
  missingReasons.set(
    'prefixLists',
    createUncapturedFact({ operation: 'GetManagedPrefixListEntries', flags: '--prefix-list-id ID > ID.json' }),
  );
  const uncapturedRoutes = tableIds.map((id) => {
    const flags = `--transit-gateway-route-table-id ${id} --filters Name=state,Values=active,blackhole > ${id}.json`;
    return [id, createUncapturedFact({ operation: 'SearchTransitGatewayRoutes', flags })];
  });
  responses.SearchTransitGatewayRoutes = {
    ...Object.fromEntries(uncapturedRoutes),
    ...collectTransitRoutes(captures, tableIds),
  };
  responses.TransitGatewayStaticRoutes = indexByTransitTable(captures, 'TransitGatewayStaticRoutes');
  responses.GetTransitGatewayRouteTablePropagations = indexByTransitTable(captures, 'TransitGatewayPropagations');
  return { responses: responses as Ec2Responses, missingReasons };
}

function applyMissingReasons(network: Network, missingReasons: MissingReasons): Network {
  for (const [name, missingReason] of missingReasons) network[name].missingReason = missingReason;
  const { subnets, routeTables, acls } = network;
  for (const subnet of Object.values(subnets.items)) {
    // The main route table applies only without an explicit association, which could be on a missing page.
    const table = typeof subnet.routeTableId === 'string' ? routeTables.items[subnet.routeTableId] : undefined;
    if (routeTables.missingReason && !table?.subnetIds.includes(subnet.id))
      subnet.routeTableId = routeTables.missingReason;
    if (acls.missingReason && typeof subnet.aclId !== 'string') subnet.aclId = acls.missingReason;
  }
  return network;
}

export async function readSnapshotDirectory(path: string): Promise<{ evidence: Evidence; responses: Ec2Responses }> {
  const { captures, nonObjectFiles } = await readCaptures(path, RESPONSE_KEYS);
  if (!captures.some(({ json }) => 'Reservations' in json)) {
    const hint = nonObjectFiles[0] ? ` (${nonObjectFiles[0]} contains no JSON object)` : '';
    throw createSnapshotError(`${path} has no output of \`aws ec2 describe-instances --output json\`${hint}.`);
  }
  return wrapSnapshotErrors(path, () => {
    const { responses, missingReasons } = buildResponses(captures);
    const collectedAt = Math.max(0, ...captures.map(({ modifiedAt }) => modifiedAt));
    const evidence = {
      collectedAt,
      isCaptureDirectory: true as const,
      network: applyMissingReasons(normalizeResponses(responses), missingReasons),
      targets: [],
    };
    validateEvidence(evidence, path);
    return { evidence, responses };
  });
}
