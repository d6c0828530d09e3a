import * as v from 'valibot';
import { normalizeCidr } from '../../model/address.ts';
import { FLOW_OUTCOMES } from '../../model/telemetry.ts';
import { createSnapshotError } from './json.ts';

// These schemas validate only the fields that a verdict depends on. Other fields pass through unchanged.
const object = v.looseObject;
const text = v.string();
const texts = v.array(text);
const missingFact = object({ missing: text, pending: v.optional(v.never()) });
const createFactSchema = (schema: v.GenericSchema): v.GenericSchema => v.union([schema, missingFact]);
const id = createFactSchema(text);
const cidr = v.pipe(
  text,
  v.check((value) => normalizeCidr(value) !== undefined),
);
const port = v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(65535));
const ports = createFactSchema(object({ from: v.number(), to: v.number() }));
const peer = createFactSchema(
  v.union([
    object({ kind: v.literal('cidr'), cidr }),
    object({ kind: v.picklist(['prefix-list', 'group']), id: text }),
  ]),
);
const createSourcedSchema = (value: v.GenericSchema): v.GenericSchema =>
  object({ value, origin: object({ kind: text }) });
const createTableSchema = (entries: v.ObjectEntries): v.GenericSchema =>
  object({ items: v.record(text, object({ id: text, ...entries })), missingReason: v.optional(missingFact) });

const securityGroupRules = v.array(object({ protocol: id, ports, peer, possiblePeer: v.optional(peer) }));
/** The largest timestamp that a `Date` can represent. */
const MAX_DATE_MS = 8.64e15;
const temporaryRule = object({
  id: text,
  user: text,
  expiresAt: v.pipe(v.number(), v.minValue(-MAX_DATE_MS), v.maxValue(MAX_DATE_MS)),
});
const aclRules = v.array(
  object({
    number: createFactSchema(v.number()),
    action: createFactSchema(v.picklist(['allow', 'deny'])),
    protocol: id,
    ports,
    cidr: createFactSchema(cidr),
  }),
);

const network = object({
  instances: createTableSchema({ state: id, interfaceIds: texts }),
  interfaces: createTableSchema({
    vpcId: id,
    subnetId: id,
    securityGroupIds: createFactSchema(texts),
    addresses: v.array(
      object({
        privateIp: createFactSchema(cidr),
        public: createFactSchema(v.nullable(object({ ip: createFactSchema(cidr) }))),
      }),
    ),
    ipv6Addresses: v.array(createFactSchema(cidr)),
  }),
  subnets: createTableSchema({
    cidr: createFactSchema(cidr),
    aclId: id,
    routeTableId: id,
    publicAccessBlock: createFactSchema(object({ mode: text })),
    zoneId: v.optional(id),
    privateIpv6Cidrs: v.optional(createFactSchema(v.array(cidr))),
    firewallConnectivity: v.optional(createFactSchema(text)),
  }),
  securityGroups: createTableSchema({
    ingress: securityGroupRules,
    egress: securityGroupRules,
    temporaryRules: v.optional(createFactSchema(v.array(temporaryRule))),
  }),
  acls: createTableSchema({ subnetIds: texts, inbound: aclRules, outbound: aclRules }),
  routeTables: createTableSchema({
    subnetIds: texts,
    routes: v.array(
      object({
        destination: peer,
        target: createFactSchema(object({ kind: text, id: text })),
        state: createFactSchema(v.picklist(['active', 'blackhole'])),
      }),
    ),
  }),
  internetGateways: createTableSchema({ vpcId: v.nullable(id) }),
  natGateways: createTableSchema({
    subnetId: id,
    regional: v.optional(object({ routeTableId: id, publicAccessBlock: createFactSchema(object({ mode: text })) })),
  }),
  prefixLists: createTableSchema({ cidrs: createFactSchema(v.array(cidr)) }),
  vpcs: createTableSchema({ cidrs: createFactSchema(v.array(cidr)) }),
  peerings: createTableSchema({ state: id }),
  transitGateways: createTableSchema({}),
  transitAttachments: createTableSchema({ state: id, subnetIds: createFactSchema(texts) }),
  transitRouteTables: createTableSchema({
    routes: v.array(object({ destination: peer, attachmentId: v.nullable(id) })),
  }),
  connectEndpoints: createTableSchema({ state: id }),
});

const attempt = object({
  stages: v.array(object({ stage: text, ms: v.number() })),
  outcome: v.union([
    v.picklist(['running', 'succeeded', 'abandoned']),
    object({ stage: text, kind: text, detail: text }),
  ]),
});

const eventTime = v.pipe(v.number(), v.minValue(0), v.maxValue(MAX_DATE_MS));
const createWriteSchema = (fields: string[], value: v.GenericSchema): v.GenericSchema =>
  object({ resourceId: text, field: v.picklist(fields), value: v.nullable(value), previous: v.nullish(value) });
const resourceWrite = v.union([
  createWriteSchema(['ingress', 'egress'], securityGroupRules.item),
  createWriteSchema(['inbound', 'outbound'], aclRules.item),
  createWriteSchema(['routes'], object({ destination: peer, target: object({ kind: text, id: text }) })),
  createWriteSchema(['securityGroupIds'], texts),
  createWriteSchema(['routeTableId', 'aclId', 'vpcId', 'allocationId', 'state'], text),
  object({ resourceId: text, field: v.literal('unknown') }),
]);
const history = object({
  events: v.array(object({ id: text, time: eventTime, operation: text, actor: text, writes: v.array(resourceWrite) })),
  detachedGroups: v.optional(v.array(object({ id: text, ingress: securityGroupRules, egress: securityGroupRules }))),
  completeSince: v.optional(eventTime),
  listSince: v.optional(eventTime),
  missingReason: v.optional(missingFact),
});

const flowTime = v.pipe(v.number(), v.minValue(0), v.maxValue(MAX_DATE_MS));
const flowSource = object({ address: cidr, outcome: v.picklist(FLOW_OUTCOMES), lastSeenAt: flowTime });
const flowLog = object({
  startTime: flowTime,
  pastFailure: v.optional(object({ loggedAt: v.optional(flowTime) })),
  knownSource: v.optional(flowSource),
  retryingSources: v.array(flowSource),
});

const target = object({
  id: text,
  instanceId: v.nullable(id),
  scope: v.nullable(object({ region: createSourcedSchema(text) })),
  host: createFactSchema(v.nullable(createSourcedSchema(text))),
  destination: v.nullable(
    object({ interfaceId: text, kind: v.picklist(['public', 'private', 'ipv6']), addressIndex: v.number() }),
  ),
  port: createSourcedSchema(port),
  source: createFactSchema(
    createSourcedSchema(v.union([object({ kind: v.literal('cidr'), cidr }), object({ instanceId: text })])),
  ),
  user: v.nullable(createSourcedSchema(text)),
  localUser: text,
  flowLog: v.optional(createFactSchema(flowLog)),
  history: v.optional(history),
  keys: createFactSchema(v.array(object({ label: text }))),
  probe: v.nullable(object({ attempts: v.array(attempt), finished: v.boolean() })),
});

const collectedAt = v.pipe(v.number(), v.minValue(0), v.maxValue(MAX_DATE_MS));
const fleet = object({
  regions: v.array(object({ region: text, profile: v.optional(text), missingReasons: v.record(text, missingFact) })),
  skippedScopes: v.array(object({ scopeLabel: text, reason: text })),
  filter: v.optional(text),
});
const memberEvidence = object({
  collectedAt,
  network,
  targets: v.array(target),
  fleet: v.optional(v.never()),
  group: v.optional(v.never()),
});
const member = object({ label: text, evidence: v.optional(memberEvidence), skipReason: v.optional(text) });
const group = object({ name: text, members: v.pipe(v.array(member), v.minLength(1)) });
const evidence = object({
  collectedAt,
  network,
  targets: v.array(target),
  fleet: v.optional(fleet),
  fleetJump: v.optional(memberEvidence),
  group: v.optional(group),
});

export function validateEvidence(json: unknown, path: string): void {
  const [issue] = v.safeParse(evidence, json, { abortEarly: true }).issues ?? [];
  if (issue) throw createSnapshotError(`${path} has no valid value for ${v.getDotPath(issue) ?? 'its evidence'}.`);
}
