import { basename } from 'node:path';
import type { ReadableKeyFile } from '../../../model/login.ts';
import type { Block } from '../../../parsers/hcl/syntax/ast.ts';
import { memoizeByObject } from '../../../util/collections.ts';
import { type Configuration, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { listLocalExecResources, listProvisioners } from '../connection-settings.ts';
import { listModules } from '../module.ts';
import { readLocalFile } from '../text/files.ts';

const DEFAULT_MODES: Record<string, string> = { local_file: '0777', local_sensitive_file: '0700' };
/** The permission bits of group and others that the usual umask, 022, leaves set. */
const SHARED_ACCESS_BITS = 0o055;
const OPENSSH_COMMAND = /\b(ssh|scp|sftp|rsync|ansible(-playbook)?)\s/;

/** Lists the source text of every `local-exec` command and output value. */
const listCommandSources = memoizeByObject((configuration: Configuration): string[] => {
  const getSource = ({ body }: Block, name: string): string | never[] => body.attributes.get(name)?.source ?? [];
  return listModules(configuration.root.module).flatMap(({ resources, outputs }) => [
    ...resources.values().flatMap(({ body }) => body.blocks.flatMap((block) => getSource(block, 'command'))),
    ...[...outputs.values()].flatMap((block) => getSource(block, 'value')),
  ]);
});

/** Lists the current text of the files that the apply writes. Returns `undefined` if it may write a key to any path. */
const listOverwrittenTexts = memoizeByObject((configuration: Configuration): Set<string> | undefined => {
  const provisioners = listLocalExecResources(configuration).flatMap((resource) =>
    listProvisioners(resource, 'local-exec'),
  );
  const exportsKey = (name: string): boolean =>
    provisioners.some((provisioner) => /private_key_(pem|openssh)/.test(provisioner.getSyntax(name)?.source ?? ''));
  if (exportsKey('command') || exportsKey('environment')) return undefined;
  const texts = new Set<string>();
  for (const resource of listResourcesByTypes(configuration, Object.keys(DEFAULT_MODES))) {
    const [path, run] = [resource.get('filename'), resource.getScopedExpression?.('filename')?.scope.run];
    if (!run || typeof path !== 'string') return undefined;
    const file = readLocalFile(run, path);
    if (typeof file !== 'string') texts.add(file.bytes.toString().trim());
  }
  return texts;
});

/** Checks whether `keyText` may come from a file that the apply overwrites. */
export function mayBeOverwritten(configuration: Configuration, keyText: string): boolean {
  return listOverwrittenTexts(configuration)?.has(keyText.trim()) ?? true;
}

/** Describes `file`, which contains a private key, if its mode gives group or others access and nothing corrects it. */
export function describeReadableKeyFile(
  configuration: Configuration,
  file: ResourceInstance,
): ReadableKeyFile | undefined {
  const mode = file.get('file_permission') ?? DEFAULT_MODES[file.type];
  if (typeof mode !== 'string' && typeof mode !== 'number') return undefined;
  if (!(Number.parseInt(String(mode), 8) & SHARED_ACCESS_BITS)) return undefined;
  const sources = listCommandSources(configuration);
  if (sources.some((source) => /\b(chmod(?! +([ua]?\+x|0?755) )|icacls)\b/.test(source))) return undefined;
  const path = file.get('filename');
  const names = [`${file.type}.${file.name}`, ...(typeof path === 'string' ? [basename(path)] : [])];
  return {
    address: file.address,
    location: file.getSyntax('file_permission')?.location ?? file.location,
    mode: String(mode),
    isUsedByOpenSsh: sources.some(
      (source) => OPENSSH_COMMAND.test(source) && names.some((name) => source.includes(name)),
    ),
  };
}
