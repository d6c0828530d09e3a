import { expect, test } from 'vitest';
import { buildInstance, buildProvisioner, runPreflight } from '../../../support/preflight.ts';

const DOWNLOAD = 'user_data = "#!/bin/bash\\ncurl -fsSL https://example.com/setup.sh -o /tmp/setup.sh"';

function runForPrivateInstance(body: string, { source = '10.8.0.0/16', groups = '[aws_security_group.ssh.id]' } = {}) {
  const variables = ['public=false', `admitted=${source}`].map((text) => ({ kind: 'var' as const, text }));
  return runPreflight(buildInstance('db', body, groups), { variables, requireSsh: true });
}

test.each([
  { name: 'a provisioner', body: buildProvisioner(), expected: 'bastion_host' },
  { name: 'a later login', body: '', expected: 'Instance Connect Endpoint' },
  { name: 'a download in user data', body: DOWNLOAD, expected: 'NAT gateway' },
])('an instance that allows only private sources stays private for $name', async ({ body, expected }) => {
  const { verdict, findings } = await runForPrivateInstance(body);
  const fixes = JSON.stringify(findings.flatMap(({ fix }) => fix ?? []));
  expect(verdict).toBe('fail');
  expect(fixes).toContain(expected);
  expect(fixes).not.toMatch(/associate_public_ip_address|aws_eip|203\.0\.113\.7/);
});

test.each([
  { name: 'allows the caller', options: { source: '203.0.113.7/32' } },
  { name: 'has only the default security group', options: { groups: '[]' } },
])('a provisioned instance that $name gets a public IP', async ({ options }) => {
  const { findings } = await runForPrivateInstance(buildProvisioner(), options);
  expect(findings.find(({ code }) => code === 'no-public-address')?.fix?.terraform).toContain(
    'associate_public_ip_address',
  );
});
