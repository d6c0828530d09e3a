import { readdirSync } from 'node:fs';
import { posix } from 'node:path';
import { expect, test } from 'vitest';
import { readSourceFiles } from '../support/source-files.ts';

/** What each entry of src/ may import, besides itself and `util`. */
const ALLOWED_IMPORTS: Record<string, string[]> = {
  util: [],
  model: [],
  engine: ['model'],
  rules: ['engine', 'model'],
  parsers: ['model'],
  sources: ['parsers', 'model'],
  actions: ['sources', 'parsers', 'rules', 'engine', 'model'],
  reporters: ['model'],
  tui: ['actions', 'reporters', 'model'],
  cli: ['tui', 'actions', 'reporters', 'model'],
  'index.ts': ['actions', 'model'],
};
const PURE_DIRECTORIES = ['src/model/', 'src/engine/', 'src/rules/'];
const PURE_PACKAGES = ['fastest-levenshtein', 'ipaddr.js', 'shlex'];
const IMPORT_PATTERN = /(?:^(?:import|export)( type)? [^';]*? from |^import |\b(import)\()'([^']+)'/gm;

const sourceFiles = readSourceFiles('src/');
const imports = sourceFiles.flatMap(({ path, text }) =>
  [...text.matchAll(IMPORT_PATTERN)].map(([, typeKeyword, dynamicKeyword, specifier]) => ({
    from: path,
    to: specifier!.startsWith('.') ? posix.join(posix.dirname(path), specifier!) : specifier!,
    isLoadedEagerly: !typeKeyword && !dynamicKeyword,
  })),
);
const internalImports = imports.filter(({ to }) => to.startsWith('src/'));

type Edge = { from: string; to: string };

const formatEdge = ({ from, to }: Edge) => `${from} -> ${to}`;
const isPure = (path: string) => PURE_DIRECTORIES.some((directory) => path.startsWith(directory));

function findReachable(edges: Edge[], startNodes: string[]) {
  const edgesByNode = Map.groupBy(edges, ({ from }) => from);
  const reachable = new Set(startNodes);
  for (const node of reachable) for (const { to } of edgesByNode.get(node) ?? []) reachable.add(to);
  return reachable;
}

/** Lists the edges that lie on a cycle. */
function findCycleEdges(edges: Edge[]) {
  const reachableByNode = new Map<string, Set<string>>();
  const isOnCycle = ({ from, to }: Edge) =>
    reachableByNode.getOrInsertComputed(to, () => findReachable(edges, [to])).has(from);
  return [...new Set(edges.filter(isOnCycle).map(formatEdge))];
}

/** Converts an import into an edge between the two sibling directories that it crosses, if it crosses any. */
function toDirectoryEdges({ from, to }: Edge): Edge[] {
  const [fromSegments, toSegments] = [from, to].map((path) => posix.dirname(path).split('/'));
  const depth = fromSegments!.findIndex((segment, index) => segment !== toSegments![index]) + 1;
  if (depth === 0 || depth > toSegments!.length) return [];
  return [{ from: fromSegments!.slice(0, depth).join('/'), to: toSegments!.slice(0, depth).join('/') }];
}

test('src/ has only the documented entries', () => {
  expect(readdirSync('src').sort()).toEqual(Object.keys(ALLOWED_IMPORTS).sort());
});

test('imports follow the allowed directions', () => {
  const violations = internalImports.filter(({ from, to }) => {
    const [importer, imported] = [from, to].map((path) => path.split('/')[1]!);
    return ![importer, 'util', ...ALLOWED_IMPORTS[importer!]!].includes(imported);
  });
  expect(internalImports.length).toBeGreaterThan(sourceFiles.length);
  expect(violations.map(formatEdge)).toEqual([]);
});

test('a source is imported only through its index.ts', () => {
  const violations = internalImports.filter(({ from, to }) => {
    const sourceDirectory = /^src\/sources\/[^/]+\//.exec(to)?.[0];
    return sourceDirectory && !from.startsWith(sourceDirectory) && to !== `${sourceDirectory}index.ts`;
  });
  expect(violations.map(formatEdge)).toEqual([]);
});

test('the cycle check finds a cycle', () => {
  const edges = [
    { from: 'src/a/one.ts', to: 'src/b/deep/two.ts' },
    { from: 'src/b/three.ts', to: 'src/a/four.ts' },
    { from: 'src/b/three.ts', to: 'src/c/five.ts' },
  ];
  expect(findCycleEdges(edges.flatMap(toDirectoryEdges))).toEqual(['src/a -> src/b', 'src/b -> src/a']);
});

test('sibling directories form no cycle', () => {
  expect(findCycleEdges(internalImports.flatMap(toDirectoryEdges))).toEqual([]);
});

test('modules form no cycle at load time', () => {
  expect(findCycleEdges(internalImports.filter(({ isLoadedEagerly }) => isLoadedEagerly))).toEqual([]);
});

test('the model, the engine and the rules load no package that does I/O', () => {
  const runtimeImports = imports.filter(({ isLoadedEagerly }) => isLoadedEagerly);
  const reachable = findReachable(runtimeImports, sourceFiles.map(({ path }) => path).filter(isPure));
  expect([...reachable].filter((path) => !path.startsWith('src/') && !PURE_PACKAGES.includes(path))).toEqual([]);
});

test('the model, the engine and the rules read no clock, random number or environment variable', () => {
  const impurePattern = /\b(Date\.now|performance\.now|Math\.random|process\.env|new Date\(\))/;
  const violations = sourceFiles.filter(({ path, text }) => isPure(path) && impurePattern.test(text));
  expect(violations.map(({ path }) => path)).toEqual([]);
});

test('only util/ starts child processes', () => {
  const importers = imports.filter(({ to }) => to === 'node:child_process');
  expect(new Set(importers.map(({ from }) => from.split('/')[1]))).toEqual(new Set(['util']));
});
