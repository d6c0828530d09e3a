import { callFunction } from '../../../parsers/hcl/eval/calls.ts';
import type { EvaluationRun } from '../../../parsers/hcl/eval/run.ts';
import { renderHclTemplate } from '../../../parsers/hcl/eval/template.ts';
import { deriveUnknown, toStringValue } from '../../../parsers/hcl/values/operations.ts';
import { convertToType } from '../../../parsers/hcl/values/type-conversion.ts';
import { STRING_MAP } from '../../../parsers/hcl/values/types.ts';
import { catchEvaluationError, EvaluationError, Unknown, type Value } from '../../../parsers/hcl/values/value.ts';
import type { AttributeSupplier, Configuration, ResourceInstance } from '../configuration.ts';
import { selectRandomAttribute } from './random.ts';

type AttributeResolver = (resource: ResourceInstance, run: EvaluationRun) => Value | undefined;

function renderTemplateFile(resource: ResourceInstance, run: EvaluationRun): Value {
  const text = toStringValue(resource.get('template'));
  if (text instanceof Unknown) return deriveUnknown(text);
  const variables = convertToType(resource.get('vars') ?? new Map(), STRING_MAP);
  return run.secrets.propagateSensitivity(renderHclTemplate(run, text, variables, resource.address), [text]);
}

/**
 * Creates a resolver for a file's content. It returns `undefined` if the file is missing or the data source has
 * `depends_on`, because the file may be written during apply.
 */
function createFileResolver(functionName: 'file' | 'filebase64', isSensitive: boolean): AttributeResolver {
  return (resource, run) => {
    if (resource.getSyntax('depends_on')) return undefined;
    const content = catchEvaluationError(() => callFunction(run, functionName, [resource.get('filename')]));
    if (content instanceof EvaluationError) return undefined;
    return isSensitive ? run.secrets.markSensitive(content) : content;
  };
}

function createSensitiveResolver(name: string): AttributeResolver {
  return (resource, run) => run.secrets.markSensitive(resource.get(name)) ?? undefined;
}

const ATTRIBUTE_RESOLVERS: Record<string, AttributeResolver> = {
  'data template_file rendered': renderTemplateFile,
  'managed template_file rendered': renderTemplateFile,
  'data local_file content': createFileResolver('file', false),
  'data local_file content_base64': createFileResolver('filebase64', false),
  'data local_sensitive_file content': createFileResolver('file', true),
  'data local_sensitive_file content_base64': createFileResolver('filebase64', true),
  'managed local_file sensitive_content': createSensitiveResolver('sensitive_content'),
  'managed local_sensitive_file content': createSensitiveResolver('content'),
  'data null_data_source outputs': (resource) => convertToType(resource.get('inputs'), STRING_MAP),
  'managed terraform_data output': (resource) => resource.get('input'),
};

/** Returns the managed resource of the same type whose ID is the `id` argument of `dataSource`, if any. */
function findManagedResource(
  dataSource: ResourceInstance,
  findResource: Configuration['findResource'],
): ResourceInstance | undefined {
  const id = dataSource.mode === 'data' ? dataSource.get('id') : null;
  const resource =
    id instanceof Unknown && id.reference?.attribute === 'id' ? findResource(id.reference.address) : undefined;
  return resource?.mode === 'managed' && resource.type === dataSource.type ? resource : undefined;
}

/**
 * Creates a supplier of the attributes that the configuration alone determines, without network access or running
 * commands.
 */
export function createOfflineSupplier(
  run: EvaluationRun,
  findResource: Configuration['findResource'],
): AttributeSupplier {
  return (resource, name) => {
    const { selector } = run.options;
    const candidate = selector && selectRandomAttribute(resource, name, selector);
    if (candidate !== undefined) return candidate;
    const resolver = ATTRIBUTE_RESOLVERS[`${resource.mode} ${resource.type} ${name}`];
    return resolver ? resolver(resource, run) : findManagedResource(resource, findResource)?.getAttribute(name);
  };
}
