import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { buildIsolatedEnv, createScratchDirectory, LAUNCHER_PATH } from '../support/cli.ts';

// The timeout allows for a busy machine. Polling stops as soon as the screen matches.
const POLL_OPTIONS = { timeout: 20_000 };

const SHELL_SETUPS = [
  ['bash --norc', 'eval "$(sshwhy completion bash)"'],
  ['zsh -f', 'autoload -U compinit; compinit -u; eval "$(sshwhy completion zsh)"'],
  ['zsh -f', 'sshwhy completion zsh > ~/_sshwhy; fpath+=~; autoload -U compinit; compinit -u'],
  [
    'fish',
    'set fish_autosuggestion_enabled 0; sshwhy completion fish > ~/.config/fish/completions/sshwhy.fish; or exit',
  ],
];

/** Pairs of typed text and its expected completion. */
const COMPLETION_CASES = [
  ['prefl', 'preflight'],
  ['wait --gra', 'wait --grace'],
  ['wait web --until cl', 'wait web --until cloud-init'],
  ['--client=te', '--client=terraform'],
  ['demo --json kern', 'demo --json kernel-panic'],
  ['explain nacl-blocks-ret', 'explain nacl-blocks-return'],
  ['--ignore a,nacl-blocks-ret', '--ignore a,nacl-blocks-return'],
  ['scan --profile sta', 'scan --profile staging'],
  ['ubuntu@web -i dep', 'ubuntu@web -i deploy\\ key.pem'],
  ['--identity=dep', '--identity=deploy\\ key.pem'],
  ['preflight --config inf', 'preflight --config infra/'],
];

test.each(SHELL_SETUPS)('Tab completes in %s after: %s', async (shell, setup) => {
  const home = createScratchDirectory();
  for (const directory of [
    'bin',
    'infra',
    '.aws',
    '.config/fish/completions',
    '.local/share/fish/generated_completions',
  ]) {
    mkdirSync(join(home, directory), { recursive: true });
  }
  writeFileSync(join(home, 'bin/sshwhy'), `#!/bin/sh\nexec '${process.execPath}' '${LAUNCHER_PATH}' "$@"\n`, {
    mode: 0o755,
  });
  writeFileSync(join(home, '.aws/config'), '[profile staging]\nregion = eu-west-1\n');
  for (const file of ['deploy key.pem', 'info.txt']) writeFileSync(join(home, file), '');
  const env = buildIsolatedEnv({ HOME: home, PATH: `${home}/bin:${process.env.PATH}`, LANG: 'C.UTF-8' });
  const runTmux = (...args: string[]) =>
    execFileSync('tmux', ['-f', '/dev/null', '-S', join(home, 'tmux'), ...args], { encoding: 'utf8', env, cwd: home });
  const captureScreen = () => runTmux('capture-pane', '-p');

  runTmux('new-session', '-d', '-x', '200', '-y', '24', shell);
  onTestFinished(() => void runTmux('kill-server'));
  runTmux('send-keys', `${setup}; echo ready`, 'Enter');
  await expect.poll(captureScreen, POLL_OPTIONS).toMatch(/^ready$/m);
  for (const [typed, completed] of COMPLETION_CASES) {
    runTmux('send-keys', 'C-u', `sshwhy ${typed}`, 'Tab');
    await expect.poll(captureScreen, POLL_OPTIONS).toContain(`sshwhy ${completed}`);
  }
});
