import { expect, test } from 'vitest';
import type { Negotiation } from '../../../../src/model/handshake.ts';
import { buildProbe, buildSuccessfulAttempt } from '../../../support/attempts.ts';
import { getLiveFindings } from '../../../support/live-findings.ts';

const negotiation: Negotiation = {
  offers: { kex: [], hostKey: [], cipher: [], mac: [] },
  unmatched: { openssh: [], terraform: [], sshwhy: [] },
  oversizedGreetingBytes: 300,
};

test.for([
  { client: 'terraform', expectedCodes: ['pre-banner-text-too-long'] },
  { client: 'openssh', expectedCodes: [] },
] as const)(
  'reports $expectedCodes for $client when 300 bytes precede the end of the banner',
  ({ client, expectedCodes }) => {
    const findings = getLiveFindings({ client, probe: buildProbe({ ...buildSuccessfulAttempt(), negotiation }) });
    expect(findings.filter(({ layer }) => layer === 'handshake').map(({ code }) => code)).toEqual(expectedCodes);
  },
);
