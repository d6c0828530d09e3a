import type { SourceLocation } from '../../../model/network.ts';
import { formatSourceLocation, type ResourceOrigins, type VariableOrigin } from '../../../model/value-origin.ts';
import { listExpressionReferences } from '../../../parsers/hcl/eval/references.ts';
import type { ScopedExpression } from '../../../parsers/hcl/eval/scope.ts';
import { hasProvisioner } from '../../../parsers/hcl/syntax/ast.ts';
import { getCollectionItems } from '../../../parsers/hcl/values/value.ts';
import { deduplicateBy } from '../../../util/collections.ts';
import type { BlockView, Configuration, ResourceInstance } from '../configuration.ts';
import { listKnownBlocks } from '../connection-settings.ts';
import { findMemberExpression } from '../text/origin.ts';
import { TextTracer } from '../text/trace.ts';
import { OriginTracer } from './tracer.ts';

/** The arguments at which a finding can be located, by the type of their block. */
const INSTANCE_ARGUMENTS = ['ami', 'key_name', 'subnet_id', 'vpc_security_group_ids', 'security_groups'];
const PROVISIONER_ARGUMENTS = ['script', 'scripts', 'source', 'destination'];
const CONNECTION_ARGUMENTS = [
  ...['type', 'timeout', 'agent', 'target_platform', 'script_path', 'proxy_host'],
  ...['host', 'port', 'user', 'password', 'private_key', 'certificate', 'host_key'].flatMap((name) => [
    name,
    `bastion_${name}`,
  ]),
];
/** A finding in these arguments is located at the line where its text is written. */
const TEXT_ARGUMENTS = ['user_data', 'inline', 'command', 'content'];

/** Lists the text of `argument`, or each of its items if it is a list. */
function listTextExpressions(view: BlockView, argument: string): ScopedExpression[] {
  const start = view.getScopedExpression?.(argument);
  if (!start || listExpressionReferences(start.expression).length === 0) return [];
  const items = getCollectionItems(view.get(argument));
  return items ? items.flatMap((_item, index) => findMemberExpression(start, index) ?? []) : [start];
}

/** Collects the variables that supply the arguments of `resource`, its connections and its provisioners. */
function collectResourceOrigins(resource: ResourceInstance): ResourceOrigins {
  const tracer = new OriginTracer(resource);
  const origins: ResourceOrigins = {};
  const addOrigins = (location: SourceLocation, variables: VariableOrigin[]): void => {
    if (variables.length === 0) return;
    const key = formatSourceLocation(location);
    origins[key] = deduplicateBy([...(origins[key] ?? []), ...variables], (origin) => JSON.stringify(origin));
  };
  const addArguments = (view: BlockView, names: string[]): void => {
    for (const name of names) {
      const start = view.getScopedExpression?.(name);
      if (start) addOrigins(start.location, tracer.listVariables(name, start));
    }
  };
  const addText = (view: BlockView, argument: string): void => {
    const list = view.getScopedExpression?.(argument);
    for (const text of listTextExpressions(view, argument)) {
      // An item has already been traced to its definition, so the variable that supplies the list is found from `list`.
      const { namedValues, terminal } = tracer.follow(text);
      const chain = [...(list ? tracer.follow(list).namedValues : []), ...namedValues];
      const { reference, source } = chain.findLast((namedValue) => namedValue?.source) ?? {};
      for (const { location, insertion } of new TextTracer().trace(text)) {
        if (insertion?.start) addOrigins(location, tracer.listVariables(argument, insertion.start));
        else if (reference && source && location.file === terminal.location.file)
          addOrigins(location, [{ argument, variable: reference, source }]);
      }
    }
  };
  const provisioners = listKnownBlocks(resource, 'provisioner');
  addArguments(resource, INSTANCE_ARGUMENTS);
  for (const provisioner of provisioners) addArguments(provisioner, PROVISIONER_ARGUMENTS);
  for (const view of [resource, ...provisioners]) {
    for (const connection of listKnownBlocks(view, 'connection')) addArguments(connection, CONNECTION_ARGUMENTS);
    for (const argument of TEXT_ARGUMENTS) addText(view, argument);
  }
  return origins;
}

/** Collects the origins of `instances` and of every resource with a provisioner, keyed by address. */
export function collectArgumentOrigins(
  configuration: Configuration,
  { instances }: { instances: { resource: ResourceInstance }[] },
): Record<string, ResourceOrigins> {
  const resources = new Set([
    ...instances.map(({ resource }) => resource),
    ...configuration.filterResources(hasProvisioner),
  ]);
  return Object.fromEntries([...resources].map((resource) => [resource.address, collectResourceOrigins(resource)]));
}
