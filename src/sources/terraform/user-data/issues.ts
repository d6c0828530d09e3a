import { createHash } from 'node:crypto';
import { getKnownValue } from '../../../model/fact.ts';
import type { ResourceId } from '../../../model/network.ts';
import type { TextIssue } from '../../../model/user-data.ts';
import { isBase64 } from '../../../parsers/hcl/functions/encoding.ts';
import { hasProvisioner } from '../../../parsers/hcl/syntax/ast.ts';
import { findFirstUnknown } from '../../../parsers/hcl/values/operations.ts';
import { Unknown } from '../../../parsers/hcl/values/value.ts';
import { findPossiblyZeroCount } from '../aws/arguments.ts';
import type { Configuration, ResourceInstance } from '../configuration.ts';
import type { ParsedPlan } from '../plan/json.ts';
import { type ResourceRecord, SHA1_PATTERN } from '../plan/records.ts';
import { findTemplateIssues } from '../text/index.ts';
import { findUserDataArgument, type UserDataDelivery } from './delivery.ts';

const PROVISIONER_TEXT_ARGUMENTS = ['inline', 'content', 'command'];
/** Matches the common ways to run user data at every boot. */
const PER_BOOT_PATTERN =
  /scripts[-_]user\W+always|cloud-boothook|x-shellscript-per-boot|<persist>\s*true|^["']?bootcmd["']?:/m;

/**
 * Returns the SHA-1 of the recorded user data, whether it is stored as plain text, as base64 or (before AWS provider 6)
 * as a SHA-1.
 */
function computeUserDataDigest({ attributes }: ResourceRecord): string | undefined {
  const text = attributes.user_data_base64 || attributes.user_data;
  if (typeof text !== 'string' || text === '') return undefined;
  if (SHA1_PATTERN.test(text)) return text;
  return createHash('sha1')
    .update(Buffer.from(text, isBase64(text) ? 'base64' : 'utf8'))
    .digest('hex');
}

function locateUserDataArgument(resource: ResourceInstance): {
  argument: string;
  location: TextIssue['location'];
  resource: ResourceId;
} {
  const argument = findUserDataArgument(resource) ?? 'user_data';
  return {
    argument,
    location: resource.getSyntax(argument)?.location ?? resource.location,
    resource: resource.address,
  };
}

export function findDeliveryIssues(
  resource: ResourceInstance,
  { issues: templateIssues, isNotBase64 }: UserDataDelivery,
): TextIssue[] {
  const issues = templateIssues.map((issue): TextIssue => ({ ...issue, resource: resource.address }));
  return isNotBase64 ? [...issues, { code: 'user-data-not-base64', ...locateUserDataArgument(resource) }] : issues;
}

/** Detects a planned in-place change to user data that will not run, because it runs only at first boot. */
export function findUserDataEditIssues(
  resource: ResourceInstance,
  { payload }: UserDataDelivery,
  plan: ParsedPlan,
  prior: Map<string, ResourceRecord>,
): TextIssue[] {
  const [priorRecord, plannedRecord] = [prior.get(resource.address), plan.resources.get(resource.address)];
  if (
    resource.type !== 'aws_instance' ||
    plan.getAction(resource.address) !== 'update' ||
    !priorRecord ||
    !plannedRecord
  )
    return [];
  const digest = computeUserDataDigest(plannedRecord);
  if (digest === undefined || digest === computeUserDataDigest(priorRecord)) return [];
  const content = getKnownValue(payload)?.content;
  if (content && PER_BOOT_PATTERN.test('text' in content ? content.text : content.bytes.toString())) return [];
  return [{ code: 'user-data-edit-not-run', ...locateUserDataArgument(resource) }];
}

export function findProvisionerTemplateIssues(configuration: Configuration, plan: ParsedPlan | undefined): TextIssue[] {
  const resources = configuration.filterResources((block) => hasProvisioner(block));
  return resources.flatMap((resource) => {
    if (findPossiblyZeroCount(resource) || plan?.runsProvisioners(resource.address, 'create') === false) return [];
    return resource.listBlocks('provisioner').flatMap((block) => {
      // A provisioner with `when` may not run in this apply, and one with `on_failure` may not fail it.
      if (block instanceof Unknown || block.getSyntax('when') || block.getSyntax('on_failure')) return [];
      return PROVISIONER_TEXT_ARGUMENTS.filter((name) => findFirstUnknown(block.get(name)))
        .flatMap((name) => findTemplateIssues(block, name))
        .map((issue) => ({ ...issue, resource: resource.address }));
    });
  });
}

/** Removes duplicates: each instance of a block and each iteration of a template loop reports the same issue. */
export function deduplicateTextIssues(issues: TextIssue[]): TextIssue[] {
  const issuesByKey = new Map<string, TextIssue>();
  for (const issue of issues)
    issuesByKey.getOrInsert(JSON.stringify([issue.code, issue.location, 'name' in issue && issue.name]), issue);
  return [...issuesByKey.values()];
}
