import { expect, test } from 'vitest';
import { diagnoseLog } from '../../../../src/rules/log/index.ts';
import { readLog } from '../../../../src/sources/logs/read.ts';

const CONNECTING_LOG = `aws_instance.web: Creating...
aws_instance.web (remote-exec): Connecting to remote host via SSH...
aws_instance.web (remote-exec):   Host: web.example
`;

const diagnoseText = async (text: string) => diagnoseLog(await readLog([Buffer.from(text)], 'apply.log'));

test.for([
  { code: 'log-dns', symptom: 'dns', error: 'dial tcp: lookup web.example: no such host' },
  { code: 'log-unreachable', symptom: 'unreachable', error: 'dial tcp web.example:22: connect: no route to host' },
  {
    code: 'log-forwarding-refused',
    symptom: 'unreachable',
    error: 'ssh: rejected: administratively prohibited (open failed)',
  },
  { code: 'log-proxy-refused', symptom: 'unreachable', error: 'Connection Error: StatusCode: 403' },
  {
    code: 'log-no-credential',
    symptom: 'auth',
    error: 'ssh: handshake failed: ssh: unable to authenticate, attempted methods [none], no supported methods remain',
  },
  { code: 'log-wrong-user', symptom: 'auth', error: 'Please login as the user "ubuntu" rather than the user "root".' },
  { code: 'log-password-expired', symptom: 'shell', error: 'Failed to upload script: Your password has expired.' },
  { code: 'log-no-agent', symptom: null, error: 'SSH agent requested but SSH_AUTH_SOCK not-specified' },
  { code: 'log-bad-provisioner', symptom: null, error: "Failed to open script 'setup.sh'" },
  { code: 'log-no-scp', symptom: 'shell', error: 'Failed to upload script: SCP failed to start.' },
  { code: 'log-no-pty', symptom: 'shell', error: 'error starting script: ssh: pty-req failed' },
  {
    code: 'log-not-executable',
    symptom: 'connected',
    error: 'error executing "/tmp/terraform_1.sh": Process exited with status 126',
  },
  {
    code: 'log-script-failed',
    symptom: 'connected',
    error: 'error executing "/tmp/terraform_1.sh": Process exited with status 1',
  },
])('reports $code for a provisioner error', async ({ code, symptom, error }) => {
  const report = await diagnoseText(`${CONNECTING_LOG}╷
│ Error: remote-exec provisioner error
│
│   with aws_instance.web,
│
│ ${error}
╵
`);
  expect(report.findings).toMatchObject([{ code, severity: 'error', target: 'aws_instance.web' }]);
  expect(report.targets).toMatchObject([{ symptom }]);
});

test('reports log-unfinished when the log ends during a connection attempt', async () => {
  expect(await diagnoseText(CONNECTING_LOG)).toMatchObject({
    verdict: 'unknown',
    findings: [{ code: 'log-unfinished', target: 'aws_instance.web' }],
  });
});
