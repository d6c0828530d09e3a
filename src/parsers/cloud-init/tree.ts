import type { LocatedText } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { CloudConfig, CloudConfigPath } from './parsed.ts';

/** A YAML value with its source location, which is preserved when parts are merged. */
export type YamlNode = { location: SourceLocation; hasAnchor?: boolean } & (
  | { kind: 'mapping'; entries: Map<string, YamlNode> }
  | { kind: 'list'; items: YamlNode[] }
  | { kind: 'scalar'; value: unknown; sourceText: string; locate: LocatedText['locateLine'] }
);

export type YamlMapping = YamlNode & { kind: 'mapping' };

export function createEmptyMapping(location: SourceLocation): YamlMapping {
  return { kind: 'mapping', entries: new Map(), location };
}

function toRecord({ entries }: YamlMapping): Record<string, unknown> {
  return Object.fromEntries([...entries].map(([key, child]) => [key, toPlainValue(child)]));
}

export function toPlainValue(tree: YamlNode | undefined): unknown {
  if (tree?.kind === 'mapping') return toRecord(tree);
  return tree?.kind === 'list' ? tree.items.map(toPlainValue) : tree?.value;
}

export function getYamlChild(tree: YamlNode | undefined, pathSegment: string | number): YamlNode | undefined {
  if (tree?.kind === 'mapping') return tree.entries.get(String(pathSegment));
  return tree?.kind === 'list' ? tree.items[Number(pathSegment)] : undefined;
}

export function getScalarText(tree: YamlNode | undefined): LocatedText | undefined {
  return tree?.kind === 'scalar' && typeof tree.value === 'string'
    ? { text: tree.value, locateLine: tree.locate }
    : undefined;
}

export function toCloudConfig(root: YamlMapping): CloudConfig {
  const findNode = (path: CloudConfigPath): YamlNode | undefined =>
    path.reduce<YamlNode | undefined>(getYamlChild, root);
  const locate = (path: CloudConfigPath): SourceLocation => findNode(path)?.location ?? locate(path.slice(0, -1));
  return { data: toRecord(root), locate, getText: (path) => getScalarText(findNode(path)) };
}

/**
 * Wraps `text`, an excerpt that starts at the 1-based line `firstLine` of a located text, with its source locations.
 */
export function relocateText({ locateLine }: LocatedText, firstLine: number, text: string): LocatedText {
  return { text, locateLine: (line) => locateLine(firstLine + line - 1) };
}
