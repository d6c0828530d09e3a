// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform templates
import { expect, test } from 'vitest';
import { buildInstance, buildSetupResource, runPreflight } from '../../../support/preflight.ts';

const HOST = 'ubuntu@${aws_instance.web.public_ip}';
const buildLocalExec = (command: string, extraArguments = '') =>
  `provisioner "local-exec" {\ncommand = <<EOT\n${command}\nEOT\n${extraArguments}\n}\n`;
const buildLocalExecResource = (command: string, extraArguments = '') =>
  buildSetupResource(buildLocalExec(command, extraArguments));
const buildExternalDataSource = (...argv: string[]) =>
  `data "external" "value" {\nprogram = ${JSON.stringify(argv)}\n}\n`;
const buildExternalBash = (script: string) => buildExternalDataSource('bash', '-c', script);

async function listSshFindings(configuration: string, files: Record<string, string | Buffer> = {}) {
  const { findings } = await runPreflight(`${configuration}${buildInstance('web')}`, {}, files);
  return findings.filter(({ code }) =>
    /^(local-ssh-(bad-flag|sleep|failure-lost|script-encoding)|external-side-effect)$/.test(code),
  );
}

test.each([
  [buildLocalExecResource(`ssh -u ubuntu ${HOST} true`), 'error local-ssh-bad-flag'],
  [buildLocalExecResource(`ssh ${HOST} --tty true`), 'error local-ssh-bad-flag'],
  [buildLocalExecResource(`ssh -o ConnectionTimeout=5 ${HOST} true`), 'error local-ssh-bad-flag'],
  [buildLocalExecResource(`ssh -z ${HOST} true || true`), 'warning local-ssh-bad-flag'],
  [buildLocalExecResource(`ssh -z ${HOST} true\necho done`), 'warning local-ssh-bad-flag'],
  [buildLocalExecResource(`ssh -z ${HOST} true`, 'on_failure = continue'), 'warning local-ssh-bad-flag'],
  [buildExternalDataSource('ssh', '-o', 'StrictHostKeyChecking', 'no', HOST), 'error local-ssh-bad-flag'],
  [buildExternalDataSource('ssh', '-i key.pem', HOST, 'cat a.json'), 'warning local-ssh-bad-flag'],
  [buildLocalExecResource(`sleep 60 && ssh ${HOST} true`), 'warning local-ssh-sleep'],
  [buildLocalExecResource(`sleep 60; scp a ${HOST}:`), 'warning local-ssh-sleep'],
  [buildLocalExecResource('sleep 60; ansible-playbook site.yml'), 'warning local-ssh-sleep'],
  [buildSetupResource(buildLocalExec('sleep 1m') + buildLocalExec(`ssh ${HOST} true`)), 'warning local-ssh-sleep'],
  [buildExternalDataSource('ssh', HOST, 'sleep 30; cat a.json'), 'warning local-ssh-sleep'],
  [buildLocalExecResource(`ssh ${HOST} cat config | sed s/a/b/ > config`), 'warning local-ssh-failure-lost'],
  [buildExternalBash(`set -e; jq -n --arg a "$(ssh ${HOST} cat a)" '{a: $a}'`), 'warning local-ssh-failure-lost'],
  [buildExternalBash(`a=$(ssh $SSH_OPTS ${HOST} cat a); echo "$a"`), 'warning local-ssh-failure-lost'],
  [buildExternalDataSource('ssh', HOST, 'a=$(sudo cat a | head -1); echo "$a"'), 'warning local-ssh-failure-lost'],
  [buildExternalDataSource('ssh', HOST, 'sudo', 'kubeadm', 'token', 'create'), 'warning external-side-effect'],
  [buildExternalBash(`ssh ${HOST} bash -s <<E\necho a >> list\nE`), 'warning external-side-effect'],
])('reports a finding for %s', async (configuration, expected) => {
  expect((await listSshFindings(configuration)).map(({ severity, code }) => `${severity} ${code}`)).toEqual([expected]);
});

test.each([
  buildLocalExecResource(`ssh -tt -oBatchMode=yes -o "ConnectTimeout 5" -p22 ${HOST} ls -h --all`),
  buildLocalExecResource(`ssh $TARGET -h`),
  buildLocalExecResource('sleep 60; rsync -a a ./b:c; rsync rsync://host/a b'),
  buildLocalExecResource('ssh -${aws_instance.web.id} host'),
  buildLocalExecResource(`echo ssh -z ${HOST}; sleep 60`),
  buildLocalExecResource(`ssh -z ${HOST}`, 'interpreter = ["PowerShell", "-Command"]'),
  buildLocalExecResource(`sleep 10; until ssh ${HOST} true; do sleep 5; done`),
  buildLocalExecResource(`sleep 1; ssh ${HOST} 'sleep 10; sudo reboot'`),
  buildLocalExecResource(`ssh ${HOST} cat a | sed s/a/b/ > a`, 'interpreter = ["bash", "-o", "pipefail", "-c"]'),
  buildLocalExecResource(`ssh ${HOST} cat a | grep ready > a; ssh ${HOST} ls | head`),
  buildLocalExecResource(`ssh ${HOST} sudo kubeadm token create`),
  buildExternalBash(`set -euo pipefail; a=$(ssh ${HOST} cat a | head -1); echo "$a"`),
  buildExternalBash(`a=$(ssh ${HOST} cat a | head -1); [ -n "$a" ] || exit 1`),
  buildExternalBash(`a=$(ssh ${HOST} cat a) || exit 1`),
  buildExternalDataSource('ssh', '-o StrictHostKeyChecking=no', HOST, 'docker swarm join-token -q worker'),
  buildExternalDataSource('ssh', HOST, '[ -f token ] || kubeadm token create > token; cat token'),
  buildExternalDataSource('python3', 'absent.py'),
])('reports no finding for %s', async (configuration) => {
  expect(await listSshFindings(configuration)).toEqual([]);
});

test('locates a finding in the script file that an external data source runs', async () => {
  const files = { 'read.sh': '#!/bin/bash\nset -e\nssh -r "$1" cat a\n' };
  expect(await listSshFindings(buildExternalDataSource('bash', '${path.module}/read.sh', HOST), files)).toMatchObject([
    { severity: 'error', resource: 'data.external.value', location: { file: 'read.sh', line: 3 } },
  ]);
});

test('the fix passes the destination and key in environment variables, and omits the remote command', async () => {
  const [finding] = await listSshFindings(
    buildLocalExecResource(`echo start\nsleep 30\nssh -i 'my key' ${HOST} login hunter2`),
  );
  expect(finding?.location).toEqual({ file: 'main.tf', line: 5 });
  expect(finding?.fix?.terraform).toContain('"sshwhy wait \\"$TARGET\\" -i \\"$IDENTITY\\""');
  expect(finding?.fix?.terraform).toContain(`TARGET   = "${HOST}"\n    IDENTITY = "my key"`);
  expect(JSON.stringify(finding)).not.toContain('hunter2');
});

test.each([
  ['CRLF', (text: string) => text.replaceAll('\n', '\r\n')],
  ['a byte order mark', (text: string) => `\uFEFF${text}`],
  ['UTF-16', (text: string) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
])('reports and still analyzes a script saved with %s', async (encodingName, encodeScript) => {
  const findings = await listSshFindings(buildLocalExecResource('bash a.sh'), {
    'a.sh': encodeScript('#!/bin/bash\nsleep 60\nssh host true\n'),
  });
  expect(findings.map(({ code }) => code).sort()).toEqual(['local-ssh-script-encoding', 'local-ssh-sleep']);
  expect(findings.map(({ message }) => message).join()).toContain(encodingName);
  expect(
    await listSshFindings(buildLocalExecResource('bash a.sh'), { 'a.sh': encodeScript('#!/bin/bash\ntrue\n') }),
  ).toEqual([]);
});
