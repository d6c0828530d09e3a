// This is the only file in this directory that imports sshwhy's source.

import type { ConnectionSource } from '../../../src/model/evidence.ts';
import type { Finding } from '../../../src/model/report.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { type Ec2Responses, normalizeResponses } from '../../../src/sources/aws/normalize/index.ts';
import type { LabAccount } from './account.ts';
import { buildConnection, type ConnectionCase } from './cases.ts';
import { isIpv6 } from './layout.ts';
import { OWNER_ID } from './random-account.ts';

const attachDefaultOrigin = <T>(value: T) => ({ value, origin: { kind: 'default' as const } });

function buildResponses({ Instances, prefixLists, transitRoutes, ...lists }: LabAccount): Ec2Responses {
  const mapById = <T>(byId: Record<string, T>, buildResponse: (value: T) => object) =>
    Object.fromEntries(Object.entries(byId).map(([id, value]) => [id, buildResponse(value)]));
  return {
    ...Object.fromEntries(Object.entries(lists).map(([name, list]) => [`Describe${name}`, { [name]: list }])),
    DescribeInstances: { Reservations: [{ OwnerId: OWNER_ID, Instances }] },
    DescribeInstanceStatus: { InstanceStatuses: [] },
    DescribeVpcBlockPublicAccessOptions: { VpcBlockPublicAccessOptions: { InternetGatewayBlockMode: 'off' } },
    DescribeTransitGatewayRouteTables: {
      TransitGatewayRouteTables: Object.keys(transitRoutes).map((TransitGatewayRouteTableId) => ({
        TransitGatewayRouteTableId,
        TransitGatewayId: lists.TransitGateways[0]!.TransitGatewayId,
        State: 'available',
      })),
    },
    SearchTransitGatewayRoutes: mapById(transitRoutes, (Routes) => ({ Routes, AdditionalRoutesAvailable: false })),
    GetManagedPrefixListEntries: mapById(prefixLists, (cidrs) => ({ Entries: cidrs.map((Cidr) => ({ Cidr })) })),
  };
}

const isPartialAclBlock = ({ layer, severity, undecided }: Finding) =>
  layer === 'nacl' && severity === 'warning' && !undecided;

/** Checks whether the finding's message includes `port`. Parsing the message tests what the user actually reads. */
function includesPort({ message }: Finding, port: number) {
  const ranges = /TCP (\d[-\d, ]*) (?:to|from)/.exec(message)![1]!.split(', ');
  return ranges
    .map((range) => range.split('-').map(Number))
    .some(([firstPort, lastPort = firstPort]) => firstPort! <= port && port <= lastPort!);
}

export function createPredictor(account: LabAccount) {
  const network = normalizeResponses(structuredClone(buildResponses(account)));
  return (testCase: ConnectionCase) => {
    const { source, target, kind } = testCase;
    const modelSource: ConnectionSource =
      typeof source === 'string'
        ? { kind: 'cidr', cidr: `${source}/${isIpv6(source) ? 128 : 32}` }
        : { kind: 'instance', instanceId: source.id };
    const host = buildConnection(account, testCase)?.to;
    const { verdict, findings } = diagnose({
      collectedAt: 0,
      network,
      targets: [
        {
          id: target.id,
          instanceId: target.id,
          scope: { region: attachDefaultOrigin('eu-west-1') },
          host: host ? attachDefaultOrigin(host) : null,
          destination: { interfaceId: target.id.replace('i-', 'eni-'), kind, addressIndex: 0 },
          port: attachDefaultOrigin(testCase.port),
          source: attachDefaultOrigin(modelSource),
          user: null,
          localUser: 'test',
          keys: [],
          probe: null,
        },
      ],
    });
    const blockers = findings.filter(
      (finding) =>
        finding.severity === 'error' || (isPartialAclBlock(finding) && includesPort(finding, testCase.fromPort)),
    );
    const isFixable =
      blockers.length > 0 && blockers.every(({ fix }) => fix?.verified) && !findings.some(({ undecided }) => undecided);
    return {
      findings,
      blockers,
      /** Undefined if the verdict is `unknown`. */
      shouldConnect: verdict === 'unknown' ? undefined : blockers.length === 0,
      isPortDependent: verdict === 'ok' && findings.some(isPartialAclBlock),
      /** Present when every blocker has a verified fix. */
      fixCommands: isFixable
        ? findings.flatMap(({ fix, severity }) => (fix?.verified && severity !== 'note' ? fix.commands : []))
        : undefined,
    };
  };
}
export type CasePrediction = ReturnType<ReturnType<typeof createPredictor>>;
