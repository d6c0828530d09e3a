import { expect, test, vi } from 'vitest';
import { waitForHost } from '../../../src/actions/wait/index.ts';
import { diagnose } from '../../../src/index.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';

const runSubprocess = vi.hoisted(() => vi.fn());
vi.mock(import('../../../src/util/subprocess.ts'), async (importOriginal) => ({
  ...(await importOriginal()),
  runSubprocess,
}));

const STARTUP_LOG = 'OpenSSH_9.2p1\r\ndebug1: Reading configuration data /etc/ssh/ssh_config\r\n';
const RUNNING_EXEC_LOG = `${STARTUP_LOG}debug1: Executing command: 'vpn-status'\r\n`;
const FINISHED_EXEC_LOG = `${RUNNING_EXEC_LOG}debug3: command returned status 0\r\n`;
const DNS_LOG = `${STARTUP_LOG}debug3: resolve_host: lookup web.invalid.:22\r\n`;

const request = { target: '127.0.0.1', port: 9, identities: [], env: buildIsolatedEnv() };

function mockSshTimeout(log: string) {
  runSubprocess.mockResolvedValue({ status: 'timeout', stdout: Buffer.alloc(0), stderr: log });
}

test.for([
  { log: '', timeoutMs: 1000, expectedText: 'increase --timeout' },
  { log: RUNNING_EXEC_LOG, timeoutMs: 1000, expectedText: 'a Match exec command; increase --timeout' },
  { log: STARTUP_LOG, timeoutMs: 600_000, expectedText: 'may be overloaded' },
  { log: FINISHED_EXEC_LOG, timeoutMs: 600_000, expectedText: 'may be overloaded' },
])(
  'an ssh -G timeout is unknown under timeoutMs $timeoutMs: $expectedText',
  async ({ log, timeoutMs, expectedText }) => {
    mockSshTimeout(log);
    for (const probe of [true, false]) {
      const { verdict, findings } = await diagnose({ ...request, probe, timeoutMs });
      expect(verdict).toBe('unknown');
      expect(findings.map(({ message }) => message)).toEqual([expect.stringContaining(expectedText)]);
    }
  },
);

test.for([
  { log: RUNNING_EXEC_LOG, expectedText: 'Match exec' },
  { log: DNS_LOG, expectedText: 'CanonicalizeHostname' },
])('reports a $expectedText that blocks ssh -G for its whole timeout', async ({ log, expectedText }) => {
  mockSshTimeout(log);
  await expect(diagnose({ ...request, timeoutMs: 600_000 })).rejects.toMatchObject({
    code: 'bad-ssh-config',
    message: expect.stringContaining(expectedText),
  });
});

test('wait ends as unknown if ssh -G times out in every round', async () => {
  mockSshTimeout(STARTUP_LOG);
  const { report } = await waitForHost({ ...request, probe: true, timeoutMs: 300 }, { graceMs: 0 });
  expect(report.verdict).toBe('unknown');
});
