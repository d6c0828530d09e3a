import { expect, test } from 'vitest';
import { checkRemoteCommand, listEntryCommands } from '../../../../src/sources/ssh/session-settings/index.ts';

test.for([
  { remoteCommand: 'tmux new -A -s "a;b"', expectedNames: ['tmux'] },
  { remoteCommand: 'cd /srv; exec ~/bin/zsh -l 2>&1', expectedNames: ['~/bin/zsh'] },
  { remoteCommand: 'tmux attach || screen -R', expectedNames: ['tmux', 'screen'] },
  { remoteCommand: 'tmux; bash', expectedNames: [] },
  { remoteCommand: 'PATH=/opt/bin tmux', expectedNames: [] },
  { remoteCommand: 'cd /srv && bin/console', expectedNames: [] },
  { remoteCommand: '$SHELL -l', expectedNames: [] },
  { remoteCommand: 'a$(touch x)', expectedNames: [] },
  { remoteCommand: 'tmux || "my shell"', expectedNames: [] },
])('looks up $expectedNames for $remoteCommand', ({ remoteCommand, expectedNames }) => {
  expect(listEntryCommands(remoteCommand)).toEqual(expectedNames);
});

test.for([
  { name: 'a shell without type', stdout: 'sshwhy:command missing\n', exitStatus: 0, expectedCodes: [] },
  { name: 'a lookup that does not finish', stdout: '', exitStatus: null, expectedCodes: ['ssh-setting-unheeded'] },
])('does not report a missing command for $name', async ({ stdout, exitStatus, expectedCodes }) => {
  const issues = await checkRemoteCommand(['tmux'], async () => ({ stdout, stderr: '', exitStatus }));
  expect(issues.map(({ code }) => code)).toEqual(expectedCodes);
});
