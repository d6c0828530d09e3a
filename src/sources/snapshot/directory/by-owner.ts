import { basename } from 'node:path';
import type * as ec2 from '@aws-sdk/client-ec2';
import type { Fact, Missing } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { Capture } from './files.ts';
import { createTruncatedFact, mergeCapturedLists } from './lists.ts';

// Responses with transit routes or prefix list entries omit their owner's ID, so it comes from an added key or the file
// name.
export const BY_OWNER_KEYS = [
  ...['Routes', 'Entries', 'PrefixLists'],
  ...['TransitGatewayStaticRoutes', 'TransitGatewayPropagations'],
];

type RoutesResponse = ec2.SearchTransitGatewayRoutesResult;
type EntriesResponse = ec2.GetManagedPrefixListEntriesResult;

function listItems<T>(captures: Capture[], key: string, id: string): T[] {
  return (mergeCapturedLists(captures, { key, id })?.items ?? []) as T[];
}

function findOwnerId({ json, path }: Capture, key: string, fileNamePattern: RegExp): ResourceId | undefined {
  return typeof json[key] === 'string' ? json[key] : fileNamePattern.exec(basename(path))?.[0];
}

export function collectPrefixListEntries(captures: Capture[]): Record<ResourceId, Fact<EntriesResponse>> {
  const lists = new Map<ResourceId, EntriesResponse>();
  for (const { PrefixListId = '', Cidrs } of listItems<ec2.PrefixList>(captures, 'PrefixLists', 'PrefixListId')) {
    if (Cidrs) lists.set(PrefixListId, { Entries: Cidrs.map((Cidr) => ({ Cidr })) });
  }
  const truncatedLists = new Map<ResourceId, Missing>();
  for (const capture of captures) {
    const id = findOwnerId(capture, 'PrefixListId', /pl-[0-9a-f]+/);
    const { Entries: entries, NextToken } = capture.json as EntriesResponse;
    if (!id || !Array.isArray(entries)) continue;
    if (NextToken) truncatedLists.set(id, createTruncatedFact(capture.path, id));
    lists.set(id, { Entries: [...(lists.get(id)?.Entries ?? []), ...entries] });
  }
  return Object.fromEntries([...lists, ...truncatedLists]);
}

/** Indexes Batfish's lists of static routes or propagations, in which each response has the route table's ID. */
export function indexByTransitTable(captures: Capture[], key: string): Record<ResourceId, unknown> {
  const id = 'TransitGatewayRouteTableId';
  return Object.fromEntries(listItems<Record<string, unknown>>(captures, key, id).map((item) => [item[id], item]));
}

export function collectTransitRoutes(captures: Capture[], tableIds: ResourceId[]): Record<ResourceId, RoutesResponse> {
  const routesByTable = new Map<ResourceId, RoutesResponse>();
  for (const capture of captures) {
    const { Routes: routes, AdditionalRoutesAvailable: hasMoreRoutes } = capture.json as RoutesResponse;
    const soleTableId = tableIds.length === 1 && hasMoreRoutes !== undefined ? tableIds[0] : undefined;
    const id = findOwnerId(capture, 'TransitGatewayRouteTableId', /tgw-rtb-[0-9a-f]+/) ?? soleTableId;
    if (!id || !Array.isArray(routes)) continue;
    const previous = routesByTable.get(id);
    routesByTable.set(id, {
      Routes: [...(previous?.Routes ?? []), ...routes],
      AdditionalRoutesAvailable: Boolean(
        previous?.AdditionalRoutesAvailable || hasMoreRoutes || capture.json.NextToken,
      ),
    });
  }
  return Object.fromEntries(routesByTable);
}
