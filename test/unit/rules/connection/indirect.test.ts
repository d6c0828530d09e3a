import { expect, test } from 'vitest';
import { buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { getLiveFindings } from '../../../support/live-findings.ts';

test('quotes the stderr of a ProxyCommand when the connection fails after TCP', () => {
  const probe = buildProbe(buildFailedAttempt('banner', 'closed', { proxyOutput: 'token expired' }));
  expect(getLiveFindings({ proxy: 'nc', probe })).toMatchObject([
    { code: 'no-banner' },
    { code: 'proxy-output', severity: 'note', message: expect.stringContaining('token expired') },
  ]);
});

test('omits the stderr of a ProxyCommand when the connection succeeds', () => {
  expect(
    getLiveFindings({ proxy: 'nc', probe: buildProbe({ ...buildSuccessfulAttempt(), proxyOutput: 'connected' }) }),
  ).toEqual([]);
});

test('is undecided when no connection was attempted through the jump host', () => {
  expect(getLiveFindings({ via: 'bastion', probe: buildProbe() })).toMatchObject([
    { code: 'hop-not-reached', undecided: true },
  ]);
});
