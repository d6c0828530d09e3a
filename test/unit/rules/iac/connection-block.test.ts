import { expect, test } from 'vitest';
import { buildInstance, buildProvisioner, runPreflight } from '../../../support/preflight.ts';

test.each([
  {
    name: 'a WinRM connection',
    settings: 'type = "winrm"',
    expected: { code: 'winrm-not-judged', severity: 'note' },
  },
  {
    name: 'a proxy',
    settings: 'proxy_host = "proxy.example"\nproxy_port = 3128',
    expected: { code: 'through-proxy', severity: 'note' },
  },
  {
    name: 'a proxy without a port',
    settings: 'proxy_host = "proxy.example"',
    expected: { code: 'connection-incomplete', severity: 'error', fix: { summary: 'Set proxy_port.' } },
  },
  {
    name: 'a timeout without a unit',
    settings: 'timeout = "90"',
    expected: { code: 'timeout-ignored', severity: 'warning', fix: { terraform: 'timeout = "90s"' } },
  },
])('reports $name', async ({ settings, expected }) => {
  const { findings } = await runPreflight(buildInstance('web', buildProvisioner('self.public_ip', settings)));
  expect(findings.filter(({ code }) => code === expected.code)).toMatchObject([
    { ...expected, resource: 'aws_instance.web', location: { file: expect.stringMatching(/\.tf$/) } },
  ]);
});
