// Smoke-tests an installed sshwhy package. Usage: node use.mjs PREFIX TMUX
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

const MAX_INSTALLED_BYTES = 10_000_000;
/** Allows for a busy machine. Polling stops as soon as the screen matches. */
const SCREEN_TIMEOUT_MS = 30_000;

const [prefix, tmuxPath] = process.argv.slice(2);
const command = join(prefix, 'bin/sshwhy');
const packageDirectory = join(prefix, 'lib/node_modules/sshwhy');
const resolveFromScript = (path) => fileURLToPath(new URL(path, import.meta.url));

function expectRun(program, args, expectedStatus, expectedOutput) {
  const run = spawnSync(program, args, { encoding: 'utf8' });
  assert.ifError(run.error);
  assert.equal(run.stderr, '');
  assert.match(run.stdout, expectedOutput);
  assert.equal(run.status, expectedStatus, run.stdout);
}

// The project is a sibling of node_modules, so that `sshwhy` resolves as it does in a project that depends on it.
const project = join(prefix, 'lib/a project');
mkdirSync(project);
process.chdir(project);

const files = readdirSync(packageDirectory, { recursive: true });
const bytes = files.reduce((sum, file) => sum + statSync(join(packageDirectory, file)).blocks * 512, 0);
assert.ok(bytes <= MAX_INSTALLED_BYTES, `${bytes} bytes are installed`);
assert.deepEqual(
  files.filter((file) => /node_modules|\.node$/.test(file)),
  [],
);

const licenses = readFileSync(join(packageDirectory, 'dist/THIRD-PARTY-LICENSES.txt'), 'utf8');
for (const name of [
  '@aws-sdk/client-ec2',
  'ssh2',
  'ink',
  'yoga-layout',
  'web-tree-sitter',
  '@tree-sitter-grammars/tree-sitter-hcl',
]) {
  assert.match(licenses, new RegExp(`^${name} \\d`, 'm'));
}

copyFileSync(resolveFromScript('main.tf'), 'main.tf');
writeFileSync('user-data.yaml', 'packages: [nginx]\n');
expectRun(command, ['demo'], 1, /security-group-blocks/);
expectRun(command, ['preflight', '--offline'], 1, /security-group-blocks/);
expectRun(command, ['user-data', 'user-data.yaml'], 1, /#cloud-config/);
expectRun(command, ['explain', 'security-group-blocks'], 0, /How to fix it/);

copyFileSync(resolveFromScript('consumer.mts'), 'consumer.mts');
const tsc = resolveFromScript('../../../node_modules/typescript/bin/tsc');
expectRun('node', [tsc, '--strict', '--module', 'nodenext', 'consumer.mts'], 0, /^$/);
expectRun('node', ['consumer.mjs'], 0, /^fail security-group-blocks\nfail refused\ntrue\n$/);
expectRun('node', ['-p', "typeof require('sshwhy').diagnose"], 0, /^function/);

const runTmux = (...args) =>
  execFileSync(tmuxPath, ['-u', '-f', '/dev/null', '-S', 'tmux', ...args], { encoding: 'utf8' });
async function expectScreen(pattern) {
  const deadline = Date.now() + SCREEN_TIMEOUT_MS;
  while (!pattern.test(runTmux('capture-pane', '-p')) && Date.now() < deadline) await sleep(100);
  assert.match(runTmux('capture-pane', '-p'), pattern);
}
runTmux(
  'new-session',
  '-d',
  '-x',
  '80',
  '-y',
  '24',
  'sh',
  '-c',
  '"$0" demo 2>stderr; echo "exit $?"; read -r _',
  command,
);
await expectScreen(/FAIL.*Security group.*q quit/s);
runTmux('send-keys', 'q');
await expectScreen(/exit 1/);
runTmux('kill-server');
assert.equal(readFileSync('stderr', 'utf8'), '');

console.log(`Node ${process.versions.node}: works, in ${(bytes / 1e6).toFixed(1)} MB`);
