import { getKnownValue, isMissing } from '../../../model/fact.ts';
import type { Image, Instance } from '../../../model/instance.ts';
import type { Value } from '../../../parsers/hcl/values/value.ts';
import type { ResourceInstance } from '../configuration.ts';
import { getNestedArgument, toLiteralString } from './arguments.ts';
import type { IdResolver } from './id-resolver.ts';
import { findLaunchTemplate } from './launch.ts';
import { findScopeDifference } from './provider-scope.ts';

/** The `d` option marks most instance types with instance store volumes; the other alternatives are whole families. */
const INSTANCE_STORE_TYPE =
  /^([a-z]+\d+[a-z]*d[a-z]*|(i|im|is|d|h|f)\d[a-z]*|x1e?|c[13]|m[123]|r3|g[56]e?|g6f|g7e|gr6f?|p5[a-z]*|p6-b[23]00|dl1|trn(1n?|2)|mac-m4(pro)?)\./;
/** Stock AMIs that are known to be registered with `ImdsSupport` v2.0. */
const IMDSV2_ONLY_IMAGE = /^(al2023-|ubuntu.*\/ubuntu-noble-24\.04-)/;

/** Resolves `http_tokens` in the order of precedence of EC2: the launch, the regional default, the AMI. */
function resolveHttpTokens(
  ids: IdResolver,
  instance: ResourceInstance,
  template: ResourceInstance | undefined,
  image: Image | undefined,
): Value {
  const regionalDefaults = ids.configuration
    .listResources('aws_ec2_instance_metadata_defaults')
    .find((candidate) => !findScopeDifference(candidate, instance));
  const regionalValue = regionalDefaults?.get('http_tokens');
  return (
    getNestedArgument(instance, 'metadata_options', 'http_tokens') ??
    (template && getNestedArgument(template, 'metadata_options', 'http_tokens')) ??
    (regionalValue === 'no-preference' ? undefined : regionalValue) ??
    (IMDSV2_ONLY_IMAGE.test(image?.name ?? '') ? 'required' : null)
  );
}

/** Derives the properties of `instance` that decide whether the commands in its user data work. */
export function resolveBootEnvironment(
  ids: IdResolver,
  instance: ResourceInstance,
  image: Instance['image'],
): Pick<Instance, 'requiresMetadataToken' | 'hasInstanceStore'> {
  const templateFact = findLaunchTemplate(ids, instance);
  const template = getKnownValue(templateFact) ?? undefined;
  // An unreadable launch template may override the default of the AMI.
  const httpTokens = resolveHttpTokens(
    ids,
    instance,
    template,
    isMissing(templateFact) ? undefined : getKnownValue(image),
  );
  const instanceType = toLiteralString(instance.get('instance_type') ?? template?.get('instance_type'));
  return {
    ...(httpTokens === 'required' && { requiresMetadataToken: true }),
    ...(INSTANCE_STORE_TYPE.test(instanceType ?? '') && { hasInstanceStore: true }),
  };
}
