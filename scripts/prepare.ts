// npm runs this to build the package: after `npm ci`, before `npm pack`, and in its own clone for an install from git.
//
// To prepare a clone, npm starts a second `npm install` in it. Under `npm install -g`, that one inherits the -g. It then
// installs no build tools, and instead links the clone into the global directory, where the link dangles once the clone
// is deleted. Both problems are corrected here, when the first npm runs this script just before it packs the clone.
import { execFileSync } from 'node:child_process';
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { basename, join } from 'node:path';

const { env, platform } = process;
const isSecondNpm = Boolean(env._PACOTE_NO_PREPARE_);
const isClone = basename(process.cwd()).startsWith('git-clone');

function installBuildTools(): void {
  const locationFlags = ['--global=false', '--location=project', `--prefix=${process.cwd()}`];
  const installFlags = ['--include=dev', '--include=optional', '--ignore-scripts', '--no-audit', '--dry-run=false'];
  execFileSync(process.execPath, [env.npm_execpath ?? '', 'ci', ...locationFlags, ...installFlags], {
    stdio: ['ignore', 'ignore', 'inherit'],
  });
}

function replaceGlobalLink(): void {
  const path = join(env.npm_config_global_prefix ?? '', platform === 'win32' ? '' : 'lib', 'node_modules/sshwhy');
  if (!existsSync(path) || !lstatSync(path).isSymbolicLink() || realpathSync(path) !== realpathSync('.')) return;
  unlinkSync(path);
  mkdirSync(path);
}

if (!(isClone && isSecondNpm)) {
  if (isClone) replaceGlobalLink();
  if (!existsSync('node_modules/rolldown')) installBuildTools();
  await import('./build.ts');
  await import('./declarations.ts');
}
