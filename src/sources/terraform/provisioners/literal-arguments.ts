import type { ScriptIssue } from '../../../model/scripts.ts';
import { findHomePrefix } from '../../../parsers/shell/provisioning/upload.ts';
import type { ConnectionSettings } from '../connection-settings.ts';
import type { TerraformModule } from '../module.ts';

/** Checks whether `text` has the syntax of a reference to something that `module` declares. */
function isDeclaredReference(text: string, { variables, locals, calls, resources }: TerraformModule): boolean {
  if (!/^[\w-]+(\.[\w*-]+|\[[^\]\s]+\])+$/.test(text)) return false;
  const [root, name = '', attribute] = text.split(/[.[]/);
  switch (root) {
    case 'var':
      return variables.has(name);
    case 'local':
      return locals.has(name);
    case 'module':
      return calls.has(name);
    case 'data':
      return resources.has(`data.${name}.${attribute}`);
    default:
      return resources.has(`${root}.${name}`);
  }
}

/** Detects a `content` argument that is a reference in quotes, which Terraform uploads as text. */
export function findQuotedReference({ provisioner, resource }: ConnectionSettings): ScriptIssue | undefined {
  const content = provisioner.get('content');
  const reference = typeof content === 'string' ? content.trim() : '';
  if (!isDeclaredReference(reference, resource.module.module)) return undefined;
  const { location } = provisioner.getSyntax('content') ?? provisioner;
  return { code: 'script-quoted-reference', reference, location, isFatal: false };
}

/** Detects a `script_path` that starts with `~` or `$HOME`. The upload does not expand it, but the chmod after it does. */
export function findUnexpandedScriptPath(settings: ConnectionSettings): ScriptIssue[] {
  const destination = settings.get('script_path');
  const prefix = typeof destination === 'string' && findHomePrefix(destination);
  if (!prefix) return [];
  const argument = 'script_path';
  const location = settings.getLocation(argument);
  return [
    { code: 'upload-destination-unexpanded', argument, destination, prefix, isRejected: true, location, isFatal: true },
  ];
}
