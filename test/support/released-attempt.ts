import type { WireAttempt } from '../../src/model/wire/report.ts';

/** An attempt with every released key whose internal name differs. Reports and version 1 evidence share this form. */
export const RELEASED_ATTEMPT: WireAttempt = {
  startMs: 0,
  stages: [{ stage: 'tcp', ms: 4 }],
  outcome: 'abandoned',
  tunnelFault: { kind: 'denied', detail: 'AccessDenied' },
  unheeded: 'RevokedHostKeys',
  barredBy: { keyword: 'RequiredRSASize', limit: 2048, found: 1024 },
  flooded: true,
  hostTrust: {
    name: 'web',
    knownHosts: { status: 'unknown', lines: [], strict: 'ask', unread: { file: 'known_hosts', line: 1, form: 'bom' } },
  },
  login: {
    user: 'ubuntu',
    methods: ['publickey'],
    offeredKeys: [],
    unsigned: { kind: 'encrypted', detail: 'no passphrase' },
    throwaway: { outcome: 'accepted', suffices: true },
    beyondUs: ['id-cert.pub'],
    keysOff: true,
    heldBack: true,
    leftToSsh: true,
    deadAgent: true,
  },
  command: { exitStatus: 0, otherOutput: '', printedFirst: 'Welcome', seenSource: '203.0.113.7' },
  guest: { folders: [{ role: 'script', path: '/tmp', faults: ['noexec'] }] },
  remoteExec: {
    path: '/tmp/a.sh',
    obstacle: '/tmp/a.sh',
    steps: [{ step: 'upload', error: 'exit 1', said: 'denied' }],
  },
};
