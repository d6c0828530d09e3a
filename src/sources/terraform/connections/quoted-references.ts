import type { QuotedReference } from '../../../model/login.ts';
import type { ModuleInstance } from '../configuration.ts';
import type { ConnectionHop, ConnectionSettings } from '../connection-settings.ts';

/** Matches a reference, optionally in an incomplete interpolation such as `$self.id`, `{self.id}` or `$(self.id)`. */
const REFERENCE_TEXT = /^\$?[{(]?([a-z]\w*\.[\w.[\]"*-]{1,120})[})]?$/;
const FILE_CALL_TEXT = /^file\([\w.~/"$(){}-]{1,120}\)$/;
/** No DNS name or user name has this form. */
const BUILT_IN_REFERENCE = /^(self\.[a-z\d]+_\w+(\[\d+\])?|each\.(key|value\b.*))$/;

/** Checks whether `reference` names an object of `instance` or of a calling module, which may have passed the text. */
function isDeclared(instance: ModuleInstance | undefined, reference: string): boolean {
  if (!instance) return false;
  const { variables, locals, calls, resources } = instance.module;
  const [root, name = '', next] = reference.split(/[.[]/);
  // `local.example.com` is a DNS name even if `local.example` is declared.
  const isDomainName = next !== undefined && /^[a-z\d.-]+\.(com|net|org|io|dev|internal|local)$/.test(reference);
  const declarations = { var: variables, local: locals, module: calls };
  const isFound =
    root === 'var' || root === 'local' || root === 'module'
      ? declarations[root].has(name)
      : resources.has(root === 'data' ? `data.${name}.${next}` : `${root}.${name}`);
  return (isFound && !isDomainName) || isDeclared(instance.parent, reference);
}

/** Lists the arguments of `hop` whose value is the text of an expression, as in `host = "self.public_ip"`. */
export function listQuotedReferences(settings: ConnectionSettings, hop: ConnectionHop): QuotedReference[] {
  return (['host', 'user', 'private_key'] as const).flatMap((setting) => {
    const name = hop === 'bastion' ? `bastion_${setting}` : setting;
    const text = settings.get(name);
    if (typeof text !== 'string') return [];
    const reference = REFERENCE_TEXT.exec(text)?.[1];
    const isExpression = reference
      ? BUILT_IN_REFERENCE.test(reference) || isDeclared(settings.resource.module, reference)
      : FILE_CALL_TEXT.test(text);
    return isExpression ? [{ setting, name, expression: reference ?? text, location: settings.getLocation(name) }] : [];
  });
}
