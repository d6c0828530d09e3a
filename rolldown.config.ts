// Bundles the command and the library into dist/, which then needs no node_modules.
import { fileURLToPath } from 'node:url';
import type { BuildOptions } from 'rolldown';
import {
  copyAssets,
  disableDebugLog,
  inlineSchemaKeys,
  loadBuiltinsLazily,
  splitRequiredPackages,
  writeLicenses,
} from './scripts/bundler-plugins.ts';

const WASM_FILES = [
  'web-tree-sitter/web-tree-sitter.wasm',
  '@tree-sitter-grammars/tree-sitter-hcl/tree-sitter-hcl.wasm',
].map((specifier) => fileURLToPath(import.meta.resolve(specifier)));

/** The source files that each phase of a command imports. `scripts/build.ts` groups the chunks by these phases. */
export const LOAD_PHASES = {
  cli: ['src/cli/main.ts'],
  library: ['src/index.ts'],
  streams: ['src/cli/streams.ts'],
  diagnose: ['src/cli/runs/diagnose.ts'],
  tui: ['src/tui/diagnosis/index.tsx', 'src/tui/group/index.tsx'],
  live: ['src/actions/diagnose/index.ts', 'src/actions/diagnose/locate.ts'],
  aws: ['src/sources/aws/session.ts'],
  ssh: ['src/sources/ssh/probe.ts', 'src/sources/ssh/session-settings/index.ts'],
  rules: ['src/actions/pipeline/index.ts'],
  preflight: ['src/cli/runs/preflight.ts'],
  provisioners: ['src/sources/terraform/provisioners/index.ts'],
  log: ['src/cli/runs/log.ts'],
  'iam-policy': ['src/actions/iam-policy.ts'],
  yaml: ['node_modules/yaml/browser/index.js'],
  'user-data': ['src/actions/user-data.ts'],
};

/** Other commands import a few of the TUI's modules, and must not load Ink and React with them. */
export const UNMERGED_PHASE = 'tui';

export default {
  input: { main: 'src/cli/main.ts', index: 'src/index.ts', re2js: 're2js', yaml: 'yaml' },
  platform: 'node',
  // A chunk group requires this to omit its modules' dependencies.
  preserveEntrySignatures: 'allow-extension',
  // ssh2's optional native add-ons, and Ink's developer tools.
  external: [/\.node$/, 'cpu-features', 'react-devtools-core'],
  resolve: {
    // The ES builds of the AWS SDK can be tree-shaken; its CommonJS builds cannot.
    mainFields: ['module', 'main'],
    // yaml's build for Node prints every token, including secrets, when LOG_TOKENS is set.
    alias: { yaml: fileURLToPath(new URL('node_modules/yaml/browser/index.js', import.meta.url)) },
  },
  transform: {
    target: 'node26',
    define: { 'process.env.NODE_ENV': '"production"', 'process.env.DEV': '"false"', __dirname: '"."', BUNDLED: 'true' },
  },
  // Importing one export through a source's index.ts must not load the rest of that source.
  treeshake: { moduleSideEffects: (id) => (id.includes('node_modules') ? undefined : false) },
  // web-tree-sitter calls eval only for grammars with inline JavaScript, and HCL's has none.
  checks: { eval: false, pluginTimings: false },
  plugins: [
    disableDebugLog(),
    inlineSchemaKeys(),
    loadBuiltinsLazily(),
    splitRequiredPackages(['re2js', 'yaml']),
    copyAssets([...WASM_FILES, fileURLToPath(new URL('src/sources/host/inspect.sh', import.meta.url))]),
    writeLicenses(WASM_FILES),
  ],
  output: {
    dir: 'dist',
    cleanDir: true,
    minify: true,
    // A group's name lists all of its phases.
    chunkFileNames: ({ name }) => `${name.split('.')[0]}-[hash].js`,
  },
} satisfies BuildOptions;
