// Writes the library's type declarations to dist/types: those that its entry reaches, and no others.
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const IMPORT_STATEMENT = /^(?:import|export|\}).* from ['"]([^'"]+)['"];$/gm;
// Each file is read alone, so tsc refuses an export whose type it would have to infer from another.
const TSC_ARGUMENTS = [
  'node_modules/typescript/bin/tsc',
  ...'--ignoreConfig --noResolve --noCheck --isolatedDeclarations --declaration --emitDeclarationOnly'.split(' '),
  ...'--rootDir src --outDir dist/types'.split(' '),
];

function listImports(file: string): string[] {
  const declarations = readFileSync(join('dist/types', file.replace(/\.ts$/, '.d.ts')), 'utf8');
  return [...declarations.matchAll(IMPORT_STATEMENT)].map(([, name = '']) => {
    if (!name.startsWith('.')) throw new Error(`The library's types need ${name} (in ${file}), which is not shipped`);
    return join(dirname(file), name);
  });
}

const written = new Set<string>();
for (let files = ['index.ts']; files.length > 0;) {
  execFileSync(process.execPath, [...TSC_ARGUMENTS, ...files.map((file) => join('src', file))], { stdio: 'inherit' });
  for (const file of files) written.add(file);
  files = [...new Set(files.flatMap(listImports))].filter((file) => !written.has(file));
}
