import type { GetTransitGatewayRouteTablePropagationsResult, Instance, Tag } from '@aws-sdk/client-ec2';
import type { Ec2Operation } from '../../../model/ec2-api.ts';
import { createMissingFact, type Fact, getKnownValue, isMissing, type Missing } from '../../../model/fact.ts';
import type { Resource, ResourceId, ResourceTable } from '../../../model/network.ts';
import type { Ec2Output } from '../api/operations.ts';

export type ListOperation = Exclude<
  Ec2Operation,
  'GetConsoleOutput' | 'GetManagedPrefixListEntries' | 'SearchTransitGatewayRoutes'
>;

/** Raw responses by operation, from the SDK or from AWS CLI JSON, in which dates are strings. Absent if not read. */
export type Ec2Responses = { [O in ListOperation]?: Fact<Ec2Output<O>> } & {
  /** By prefix list ID, which the response itself does not contain. */
  GetManagedPrefixListEntries?: Record<ResourceId, Fact<Ec2Output<'GetManagedPrefixListEntries'>>>;
  /** By table ID: a search for routes of every type. */
  SearchTransitGatewayRoutes?: Record<ResourceId, Fact<Ec2Output<'SearchTransitGatewayRoutes'>>>;
  /** By table ID: a search for static routes only. Together with the propagations, it replaces a full search. */
  TransitGatewayStaticRoutes?: Record<ResourceId, Fact<Ec2Output<'SearchTransitGatewayRoutes'>>>;
  /** By table ID. */
  GetTransitGatewayRouteTablePropagations?: Record<ResourceId, Fact<GetTransitGatewayRouteTablePropagationsResult>>;
};

/** The items of one response by key, or the reason why the response is missing. */
export interface ResponseIndex<T> {
  items: Map<string, T>;
  missingReason?: Missing;
}

export function getResponse<O extends ListOperation>(responses: Ec2Responses, operation: O): Fact<Ec2Output<O>> {
  const response: unknown = responses[operation];
  return (response ?? createMissingFact(`there is no ${operation} response`)) as Fact<Ec2Output<O>>;
}

export function indexResponse<O extends ListOperation, T>(
  responses: Ec2Responses,
  operation: O,
  listItems: (response: Ec2Output<O>) => T[] | undefined,
  getKey: (item: T) => string | undefined,
): ResponseIndex<T> {
  const response = getResponse(responses, operation);
  const items = new Map<string, T>();
  if (isMissing(response)) return { items, missingReason: response };
  for (const item of listItems(response) ?? []) {
    const id = getKey(item);
    if (id) items.set(id, item);
  }
  return { items };
}

export function toResourceTable<Raw, T>(
  { items, missingReason }: ResponseIndex<Raw>,
  convert: (raw: Raw, id: ResourceId) => T,
): ResourceTable<T> {
  return {
    items: Object.fromEntries([...items].map(([id, raw]) => [id, convert(raw, id)])),
    ...(missingReason && { missingReason }),
  };
}

export function listResponseInstances(response: Ec2Responses['DescribeInstances']): Instance[] {
  return (getKnownValue(response)?.Reservations ?? []).flatMap(({ Instances }) => Instances ?? []);
}

export function getNameTag(raw: { Tags?: Tag[] }): string | undefined {
  return raw.Tags?.find((tag) => tag.Key === 'Name')?.Value || undefined;
}

const STACK_NAME_TAG = 'aws:cloudformation:stack-name';
/** Matches the provider's default name and description, and tags such as `Terraform=true` and `ManagedBy=terraform`. */
const TERRAFORM_HINT = /^(terraform-\d|managed by terraform$|terraform=(true|yes)$|[\w:-]*by=(terraform|opentofu)$)/i;

/** Reads which tool manages a resource from its `tags`, and from `texts` such as its name and description. */
export function toToolMarks(
  tags: Tag[] = [],
  texts: (string | undefined)[] = [],
): Pick<Resource, 'stackName' | 'hasTerraformHint'> {
  const stackName = tags.find(({ Key }) => Key === STACK_NAME_TAG)?.Value;
  const hints = [...texts, ...tags.map(({ Key, Value }) => `${Key}=${Value}`)];
  const hasTerraformHint = hints.some((text) => TERRAFORM_HINT.test(text ?? ''));
  return { ...(stackName && { stackName }), ...(hasTerraformHint && { hasTerraformHint }) };
}

export function toResource(id: ResourceId, raw: { Tags?: Tag[]; OwnerId?: string }): Resource {
  return { id, name: getNameTag(raw), ownerId: raw.OwnerId, ...toToolMarks(raw.Tags) };
}

/** Returns the optional response field `value` as a fact. If it is absent, the reason names `description`. */
export function toFieldFact<T>(value: T | undefined, description: string): Fact<T> {
  return value ?? createMissingFact(`AWS did not return ${description}`);
}

/** Returns `value` if it is one of `values`, else a missing fact, because AWS adds enum values over time. */
export function toEnumFact<const T extends string>(
  value: string | undefined,
  values: readonly T[],
  description: string,
): Fact<T> {
  if (value === undefined) return createMissingFact(`AWS did not return ${description}`);
  return (
    values.find((knownValue) => knownValue === value) ??
    createMissingFact(`${description} is "${value}", which sshwhy does not recognize`)
  );
}

export function toEpochMs(time: Date | string | undefined): number | undefined {
  return (time && new Date(time).getTime()) || undefined;
}
