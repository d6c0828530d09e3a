import { expect, test } from 'vitest';
import type { HostTrust } from '../../../../src/model/handshake.ts';
import { buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { getLiveFindings } from '../../../support/live-findings.ts';

const hostKey = { type: 'ssh-ed25519', fingerprint: 'SHA256:shown' };

test('warns when the console output lists other host keys', () => {
  const probe = buildProbe({ ...buildSuccessfulAttempt(), hostKey, hostTrust: { name: 'web', console: 'mismatch' } });
  expect(getLiveFindings({ probe })).toMatchObject([{ code: 'host-key-not-on-console', severity: 'warning' }]);
});

test.for([
  { strict: 'ask', expectedSeverity: 'note' },
  { strict: 'yes', expectedSeverity: 'warning' },
] as const)(
  'reports an unchecked host certificate with StrictHostKeyChecking $strict',
  ({ strict, expectedSeverity }) => {
    const hostTrust: HostTrust = {
      name: 'web',
      knownHosts: { status: 'authority', lines: [{ file: 'known_hosts', line: 3 }], strict },
    };
    expect(getLiveFindings({ probe: buildProbe({ ...buildSuccessfulAttempt(), hostKey, hostTrust }) })).toMatchObject([
      { code: 'host-certificate-not-checked', severity: expectedSeverity },
    ]);
  },
);

test('is undecided when the pinned fingerprint may belong to a key of another type', () => {
  const hostTrust: HostTrust = { name: 'web', pin: { status: 'other-type', fingerprint: 'SHA256:pinned' } };
  const probe = buildProbe(buildFailedAttempt('host-key', 'untrusted', { hostKey, hostTrust }));
  expect(getLiveFindings({ probe })).toMatchObject([{ code: 'host-key-pin-not-compared', undecided: true }]);
});
