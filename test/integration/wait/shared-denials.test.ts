import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import type { ConnectionAttempt } from '../../../src/model/probe.ts';
import { DenialStore, WINDOW_MS } from '../../../src/sources/ssh/lockout/denial-store.ts';
import { DenialTracker } from '../../../src/sources/ssh/lockout/denials.ts';
import { createScratchDirectory } from '../../support/cli.ts';

const SERVER = { address: '192.0.2.1' };
const OFFER = { keyCount: 1, hasPassword: false };
const DENIED_ATTEMPT: ConnectionAttempt = {
  startMs: 0,
  stages: [],
  login: { user: 'ubuntu', methods: [], offeredKeys: ['key'] },
  outcome: { stage: 'login', kind: 'denied', detail: '' },
};

let temporaryDirectory: string;
let stateHome: string;

beforeEach(() => {
  [temporaryDirectory, stateHome] = [createScratchDirectory(), createScratchDirectory()];
  vi.stubEnv('TMPDIR', temporaryDirectory);
  vi.stubEnv('XDG_STATE_HOME', stateHome);
  return () => void vi.unstubAllEnvs();
});

function addDenials(count: number) {
  for (let index = 0; index < count; index++) {
    new DenialStore(SERVER).addEntry({ time: Date.now(), strikeCount: 1, state: 'denied' });
  }
}

function createDeniedRun() {
  const denials = new DenialTracker();
  denials.recordAttempt(DENIED_ATTEMPT);
  return denials;
}

test("other runs' denials block a retry at that host, but not a first login", () => {
  addDenials(4);
  expect(createDeniedRun().reserveLogin(SERVER, OFFER)).toBeUndefined();
  expect(createDeniedRun().reserveLogin({ address: '192.0.2.2' }, OFFER)).toBeDefined();
  expect(new DenialTracker().reserveLogin(SERVER, OFFER)).toBeDefined();
  expect(new DenialTracker().getSharedDelayMs(SERVER, OFFER)).toBe(0);
});

test('a released reservation frees its retry', () => {
  addDenials(3);
  const release = createDeniedRun().reserveLogin(SERVER, OFFER);
  expect(createDeniedRun().reserveLogin(SERVER, OFFER)).toBeUndefined();
  release!();
  expect(createDeniedRun().reserveLogin(SERVER, OFFER)).toBeDefined();
});

test('denials expire, and their files are deleted', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  addDenials(4);
  expect(createDeniedRun().getSharedDelayMs(SERVER, OFFER)).toBe(WINDOW_MS);
  vi.advanceTimersByTime(WINDOW_MS);
  expect(createDeniedRun().getSharedDelayMs(SERVER, OFFER)).toBe(0);
  expect(readdirSync(join(stateHome, 'sshwhy/denials'))).toEqual([]);
});

test('concurrent processes never reserve more than the limit', async () => {
  const script = `
    import { DenialTracker } from ${JSON.stringify(new URL('../../../src/sources/ssh/lockout/denials.ts', import.meta.url))};
    const denials = new DenialTracker();
    denials.recordAttempt(${JSON.stringify(DENIED_ATTEMPT)});
    process.stdin.resume().on('end', () => process.exit(denials.reserveLogin(...${JSON.stringify([SERVER, OFFER])}) ? 0 : 10));
    console.log('ready');`;
  addDenials(2);
  const children = Array.from({ length: 6 }, () => spawn(process.execPath, ['--input-type=module', '-e', script]));
  await Promise.all(children.map((child) => once(child.stdout, 'data')));
  const exits = children.map(async (child) => (await once(child, 'exit'))[0]);
  for (const child of children) child.stdin.end();
  const statuses = await Promise.all(exits);
  expect(statuses.filter((status) => status === 10).length).toBeGreaterThanOrEqual(4);
  expect(new DenialStore(SERVER).listEntries()).toHaveLength(2 + statuses.filter((status) => status === 0).length);
});

test.for(['symlink', 'world-writable', 'file', 'no HOME'])('falls back to the temporary directory: %s', (problem) => {
  const directory = join(stateHome, 'sshwhy/denials');
  const linkTarget = createScratchDirectory();
  mkdirSync(join(stateHome, 'sshwhy'));
  if (problem === 'symlink') symlinkSync(linkTarget, directory);
  else if (problem === 'file') writeFileSync(directory, '');
  else if (problem === 'no HOME') for (const name of ['HOME', 'XDG_STATE_HOME']) vi.stubEnv(name, undefined);
  else {
    mkdirSync(directory);
    chmodSync(directory, 0o777);
  }
  addDenials(4);
  expect(readdirSync(join(temporaryDirectory, `sshwhy-denials-${process.getuid?.()}`))).toHaveLength(4);
  expect(readdirSync(linkTarget)).toEqual([]);
});

test('without a usable directory, a run keeps its own limit', () => {
  const file = join(stateHome, 'file');
  writeFileSync(file, '');
  for (const name of ['TMPDIR', 'XDG_STATE_HOME']) vi.stubEnv(name, file);
  addDenials(4);
  const denials = createDeniedRun();
  expect(denials.reserveLogin(SERVER, OFFER)).toBeDefined();
  for (let count = 1; count < 4; count++) denials.recordAttempt(DENIED_ATTEMPT);
  expect(denials.getDelayMs()).toBeGreaterThan(WINDOW_MS / 2);
});
