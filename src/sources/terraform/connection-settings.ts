import type { SourceLocation } from '../../model/network.ts';
import { type Attribute, hasProvisioner } from '../../parsers/hcl/syntax/ast.ts';
import { Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import type { BlockView, Configuration, ResourceInstance } from './configuration.ts';

/** `host` is the provisioned machine; `bastion` is the jump host. */
export type ConnectionHop = 'host' | 'bastion';

/**
 * The connection of one provisioner: the `connection` blocks of the resource and the provisioner, merged per argument.
 */
export interface ConnectionSettings {
  resource: ResourceInstance;
  provisioner: BlockView;
  /** The location of the innermost `connection` block, or of the provisioner if there is none. */
  location: SourceLocation;
  /** The `connection` blocks, innermost first. */
  blocks: BlockView[];
  /** False when neither the resource nor the provisioner has a `connection` block. */
  isDeclared: boolean;
  when: 'create' | 'destroy';
  onFailure: 'fail' | 'continue';
  /** Returns the argument `name`, or `null` if it is not set. Applies neither defaults nor bastion fallbacks. */
  get(name: string): Value;
  getSyntax(name: string): Attribute | undefined;
  /** Returns the location of the argument `name`, or `location` if it is not set. */
  getLocation(name: string): SourceLocation;
}

export function listKnownBlocks(view: BlockView, type: string): BlockView[] {
  return view.listBlocks(type).filter((block): block is BlockView => !(block instanceof Unknown));
}

export function listProvisioners(resource: ResourceInstance, ...kinds: string[]): BlockView[] {
  return listKnownBlocks(resource, 'provisioner').filter(({ labels }) => kinds.includes(labels[0] ?? ''));
}

export function listLocalExecResources(configuration: Configuration): ResourceInstance[] {
  return configuration.filterResources((block) => hasProvisioner(block, 'local-exec'));
}

/**
 * Reads the keyword argument `name`. Keywords are unquoted, except in JSON and in configurations before Terraform 0.12.
 */
export function readProvisionerKeyword(provisioner: BlockView, name: string): unknown {
  const expression = provisioner.getSyntax(name)?.expression;
  if (expression?.kind === 'variable') return expression.name;
  if (expression?.kind === 'literal') return expression.value;
  const [part] = expression?.kind === 'template' ? expression.parts : [];
  return part?.kind === 'text' ? part.text : undefined;
}

function buildConnectionSettings(resource: ResourceInstance, provisioner: BlockView): ConnectionSettings {
  const blocks = [...listKnownBlocks(provisioner, 'connection'), ...listKnownBlocks(resource, 'connection')];
  const location = blocks[0]?.location ?? provisioner.location;
  const findDeclaringBlock = (name: string): BlockView | undefined => blocks.find((block) => block.getSyntax(name));
  const getSyntax = (name: string): Attribute | undefined => findDeclaringBlock(name)?.getSyntax(name);
  return {
    resource,
    provisioner,
    location,
    blocks,
    isDeclared: blocks.length > 0,
    when: readProvisionerKeyword(provisioner, 'when') === 'destroy' ? 'destroy' : 'create',
    onFailure: readProvisionerKeyword(provisioner, 'on_failure') === 'continue' ? 'continue' : 'fail',
    get: (name) => findDeclaringBlock(name)?.get(name) ?? null,
    getSyntax,
    getLocation: (name) => getSyntax(name)?.location ?? location,
  };
}

/** Lists the connection of each provisioner of one of `kinds`, in source order. */
export function listProvisionerConnections(configuration: Configuration, ...kinds: string[]): ConnectionSettings[] {
  const provisionedResources = configuration.filterResources(
    (block) => block.type === 'resource' && hasProvisioner(block),
  );
  const resources = [...provisionedResources, ...(configuration.listRemovedResources?.() ?? [])];
  return resources.flatMap((resource) =>
    listProvisioners(resource, ...kinds).map((provisioner) => buildConnectionSettings(resource, provisioner)),
  );
}

/** Lists the connection of each `file` and `remote-exec` provisioner, including WinRM, in source order. */
export function listAllConnections(configuration: Configuration): ConnectionSettings[] {
  return listProvisionerConnections(configuration, 'file', 'remote-exec');
}

export function isWinRm(settings: ConnectionSettings): boolean {
  return settings.get('type') === 'winrm';
}

/** Lists the SSH connection of each `file` and `remote-exec` provisioner. */
export function listSshConnections(configuration: Configuration): ConnectionSettings[] {
  return listAllConnections(configuration).filter((settings) => !isWinRm(settings));
}
