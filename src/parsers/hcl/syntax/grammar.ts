import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { Language, type Node, Parser, type Tree } from 'web-tree-sitter';
import { createSyntaxError, getNodeLocation, type HclSource } from './source.ts';

/** Defined by the build, which puts the wasm files beside the bundle. */
declare const BUNDLED: true | undefined;

let parser: Parser | undefined;
let initialization: Promise<void> | undefined;

function readWasm(packageName: string, file: string): Buffer {
  if (typeof BUNDLED !== 'undefined') return readFileSync(new URL(file, import.meta.url));
  return readFileSync(createRequire(import.meta.url).resolve(`${packageName}/${file}`));
}

async function initializeParser(): Promise<void> {
  await Parser.init({ wasmBinary: readWasm('web-tree-sitter', 'web-tree-sitter.wasm') });
  const language = await Language.load(readWasm('@tree-sitter-grammars/tree-sitter-hcl', 'tree-sitter-hcl.wasm'));
  parser = new Parser().setLanguage(language);
}

export function loadHclParser(): Promise<void> {
  initialization ??= initializeParser();
  return initialization;
}

const VALID_NODE_TYPES = new Set(['body', 'block', 'attribute', 'comment', 'identifier', 'string_lit', 'block_start']);

function findFirstError(root: Node): Node {
  let node = root;
  for (;;) {
    const invalidChild = node.children.find((child) => child.hasError || child.isMissing);
    if (!invalidChild) break;
    if (invalidChild.isMissing || invalidChild.type === 'block_end') return node;
    node = invalidChild;
  }
  // An error node also includes the valid nodes that precede the error.
  return node.children.find(({ type }) => !VALID_NODE_TYPES.has(type)) ?? node.lastChild ?? node;
}

/**
 * Parses `preprocessedText`, and throws a syntax error located in `source` if it is invalid. The tree occupies
 * WebAssembly memory until the caller deletes it.
 */
export function parseSyntaxTree(preprocessedText: string, source: HclSource): Tree {
  const tree = parser?.parse(preprocessedText);
  if (!tree) throw new Error('The HCL parser has not been loaded');
  if (!tree.rootNode.hasError) return tree;
  const location = getNodeLocation(findFirstError(tree.rootNode), source);
  tree.delete();
  throw createSyntaxError(
    location,
    'this is not valid HCL. Check for a missing "=", comma or quote from this line on.',
  );
}
