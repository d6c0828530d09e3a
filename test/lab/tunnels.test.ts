import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../src/cli/demo/account.ts';
import { startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import type { Report } from '../../src/model/report.ts';
import { presignTunnelUrl } from '../../src/sources/ssh/tunnels/presign.ts';
import { createScratchDirectory, runSshwhy } from '../support/cli.ts';
import { startKeyPushApi } from '../support/tunnels.ts';
import { type LabHost, startHost } from './support/host.ts';
import { createKey, type LabKey, runLabCommand } from './support/lab.ts';

const ADDRESS = '198.51.100.78';
let host: LabHost;
let keys: LabKey[];

beforeAll(async () => {
  keys = await Promise.all(Array.from({ length: 7 }, () => createKey()));
  host = await startHost({
    address: ADDRESS,
    users: { ubuntu: [], denied: [] },
    setup: 'mkdir -m 755 /run/pushed',
    sshdConfig: [
      'AuthorizedKeysCommand /usr/bin/cat /run/pushed/%u',
      'AuthorizedKeysCommandUser root',
      'DenyUsers denied',
    ],
  });
});
afterAll(() => host.close());

test.each([
  { user: 'ubuntu', keyCount: 0, expectedFinding: 'throwaway-accepted note' },
  { user: 'ubuntu', keyCount: 1, expectedFinding: 'own-key-refused error' },
  { user: 'ubuntu', keyCount: 5, expectedFinding: 'own-key-refused error' },
  { user: 'ubuntu', keyCount: 7, expectedFinding: 'own-key-refused warning' },
  { user: 'denied', keyCount: 0, expectedFinding: 'throwaway-refused error' },
])(
  '--instance-connect as $user with $keyCount local keys reports $expectedFinding',
  async ({ user, keyCount, expectedFinding }) => {
    const ec2 = await startEc2Endpoint({ regions: { [REGION]: buildAccount({ publicIp: ADDRESS }) } });
    const api = await startKeyPushApi(async ({ InstanceOSUser, SSHPublicKey }) => {
      await host.exec(`echo '${SSHPublicKey}' > /run/pushed/${InstanceOSUser}`);
      return undefined;
    });
    for (const { close } of [ec2, api]) onTestFinished(close);
    const identities = keys.slice(0, keyCount).flatMap(({ path }) => ['-i', path]);
    const args = [`${user}@${DEMO_IDS.instance}`, '--instance-connect', '--json', ...identities];
    const report: Report = (await runSshwhy(args, { env: { ...ec2.env, ...api.env } })).json;
    expect(report.findings.map(({ code, severity }) => `${code} ${severity}`)).toContain(expectedFinding);
    expect(report.targets[0]?.attempts).toHaveLength(1);
  },
);

test('presigns the same tunnel URL as the AWS CLI', async () => {
  const credentials = { accessKeyId: 'AKIDTEST', secretAccessKey: 'se/cr+et', sessionToken: 'to/k+en==' };
  const request = {
    host: 'eice-1.test',
    endpointId: 'eice-1',
    region: REGION,
    address: '10.0.1.24',
    port: 22,
    durationSeconds: 320,
  };
  // Only the CLI's signer is called, because the rest of open-tunnel needs port 443.
  const script = join(createScratchDirectory(), 'sign.py');
  writeFileSync(
    script,
    `from awscli.clidriver import create_clidriver
from awscli.customizations.ec2instanceconnect.eicesigner import InstanceConnectEndpointRequestSigner as Signer
session = create_clidriver().session
session.set_credentials(*${JSON.stringify(Object.values(credentials))})
session.set_config_variable('region', '${REGION}')
print(Signer(session, 'eice-1.test', 'eice-1', 22, '10.0.1.24', 320).get_presigned_url())`,
  );
  const output = await runLabCommand('bash', [
    '-c',
    '"$(dirname "$(readlink -f "$(command -v aws)")")/python" "$0"',
    script,
  ]);
  const expectedUrl = new URL(output.trim());
  const date = expectedUrl.searchParams.get('X-Amz-Date')!.replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:');
  const actualUrl = new URL(await presignTunnelUrl(request, credentials, new Date(date)));
  for (const url of [actualUrl, expectedUrl]) url.searchParams.sort();
  expect(actualUrl.href).toBe(expectedUrl.href);
});
