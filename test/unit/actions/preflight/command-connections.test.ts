// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform templates
import { expect, test } from 'vitest';
import {
  buildLocalFile,
  type CommandCase,
  KEY_PATH,
  PRIVATE_IP,
  PUBLIC_IP,
  runCommandPreflight,
  summarizeCommandCase,
} from '../../../support/local-commands.ts';
import { buildInstance, buildProvisioner, runPreflight, summarizeReport } from '../../../support/preflight.ts';

const OPTIONS = `-o StrictHostKeyChecking=no -i ${KEY_PATH}`;
const HOST = `ubuntu@${PUBLIC_IP}`;
const SSH = `ssh ${OPTIONS} ${HOST} true`;
/** The security group allows only port 22. */
const BLOCKED_SSH = `ssh -p 2222 ${OPTIONS} ${HOST} true`;
const BLOCKED = ['fail', 'error security-group-blocks'];
const WRONG_USER = ['fail', 'error connection-user-wrong'];
const UNKNOWN = ['unknown', 'warning connection-unknown'];
const NO_WAIT = ['ok', 'warning local-ssh-no-wait'];
const BASTION = buildInstance('bastion', buildProvisioner());
const JUMP_HOST = 'ubuntu@${aws_instance.bastion.public_ip}';

const DESTINATION_CASES: CommandCase[] = [
  { name: 'ssh', command: SSH, expected: ['ok'] },
  { name: 'ssh -p', command: BLOCKED_SSH, expected: BLOCKED },
  { name: 'ssh -l', command: `ssh ${OPTIONS} ${PUBLIC_IP} -l admin ls -p 1`, expected: WRONG_USER },
  { name: '-l before user@', command: `ssh ${OPTIONS} -l ubuntu admin@${PUBLIC_IP}`, expected: ['ok'] },
  { name: 'a URI', command: `ssh ${OPTIONS} ssh://${HOST}:2222`, expected: BLOCKED },
  { name: 'scp -p', command: `scp -rp ${OPTIONS} a ${HOST}:/tmp`, expected: ['ok'] },
  { name: 'scp -P', command: `scp -P2222 ${OPTIONS} ${HOST}:a .`, expected: BLOCKED },
  { name: 'sftp', command: `sftp -b batch -oPort=2222 ${OPTIONS} ${HOST}`, expected: BLOCKED },
  { name: 'rsync', command: `rsync -avze "ssh ${OPTIONS}" --chown a:b . ${HOST}:a`, expected: ['ok'] },
  { name: 'RSYNC_RSH', command: `RSYNC_RSH="ssh -p 2222 ${OPTIONS}" rsync . ${HOST}:a`, expected: BLOCKED },
  { name: 'no connection', command: 'rsync -a a/ b/; ssh -V; ssh-keygen -R a; echo ssh a', expected: ['ok'] },
  { name: 'a host outside the configuration', command: 'ssh -T git@example.com', expected: ['ok'] },
  {
    name: 'a private IP',
    command: `scp ${OPTIONS} ubuntu@${PRIVATE_IP}:a .`,
    expected: ['fail', 'error private-host-from-outside'],
  },
  {
    name: 'environment',
    command: `ssh ${OPTIONS} "$LOGIN@$HOST" true`,
    provisionerArguments: 'environment = { HOST = aws_instance.web.public_ip, LOGIN = "admin" }',
    expected: WRONG_USER,
  },
  { name: 'a command in a variable', command: `SSH="ssh ${OPTIONS}"\n$SSH -p 2222 ${HOST}`, expected: BLOCKED },
  {
    name: 'an array',
    command: `flags=(${OPTIONS} -p 2222)\nssh "$\${flags[@]}" ${HOST}`,
    provisionerArguments: 'interpreter = ["bash", "-c"]',
    expected: BLOCKED,
  },
  {
    name: 'an array with variables, comments and an appended element that has spaces',
    command: `key=${KEY_PATH}\nflags=(\n-i "$key" # the key\n-o "StrictHostKeyChecking no"\n)\nflags+=(-l admin)\nssh "$\${flags[@]}" ${PUBLIC_IP}`,
    provisionerArguments: 'interpreter = ["bash", "-c"]',
    expected: WRONG_USER,
  },
  {
    name: 'a local array',
    command: `run() {\nlocal -a flags=(${OPTIONS})\nssh "$\${flags[@]}" ${HOST}\n}\nrun`,
    provisionerArguments: 'interpreter = ["bash", "-c"]',
    expected: ['ok'],
  },
  {
    name: 'a key in a file from mktemp',
    command: `key=$(mktemp)\necho '\${tls_private_key.deploy.private_key_pem}' > $key\nssh -o StrictHostKeyChecking=no -i $key ${HOST}`,
    expected: ['ok'],
  },
  {
    name: 'a missing key file under realpath',
    command: `key=$(realpath other.pem)\nssh -o StrictHostKeyChecking=no -i $key ${HOST}`,
    expected: ['ok', 'warning local-ssh-key-not-offered'],
  },
  { name: 'a function', command: `run() { ssh ${OPTIONS} "$@"; }\nrun admin@${PUBLIC_IP} ls`, expected: WRONG_USER },
  {
    name: 'a loop over hosts',
    command: `for ip in \${join(" ", aws_instance.web[*].public_ip)}; do ssh ${OPTIONS} admin@$ip; done`,
    expected: WRONG_USER,
  },
  {
    name: 'a script in working_dir',
    command: `./deploy.sh ${PUBLIC_IP}`,
    provisionerArguments: 'working_dir = "scripts"',
    files: { 'scripts/deploy.sh': 'host=$1\nssh -o StrictHostKeyChecking=no -i ../deploy.pem "${2:-admin}@$host"' },
    expected: WRONG_USER,
  },
  {
    name: 'a generated ssh_config',
    command: 'ssh -F ssh.cfg web true',
    configuration: buildLocalFile(
      'config',
      'ssh.cfg',
      `"Host web\\n HostName ${PUBLIC_IP}\\n User admin\\nHost *\\n User ubuntu\\n IdentityFile deploy.pem\\n StrictHostKeyChecking no"`,
    ),
    expected: WRONG_USER,
  },
  {
    name: 'the query of an external data source',
    command: 'true',
    configuration: `data "external" "token" {
      program = ["bash", "token.sh"]
      query   = { host = aws_instance.web.public_ip }
    }`,
    files: {
      'token.sh': `eval "$(jq -r '@sh "HOST=\\(.host)"')"\nssh -o StrictHostKeyChecking=no -i deploy.pem admin@$HOST cat a`,
    },
    expected: WRONG_USER,
  },
  {
    name: 'another generated key',
    command: `ssh -o StrictHostKeyChecking=no -i other.pem ${HOST}`,
    configuration: `resource "tls_private_key" "other" { algorithm = "ED25519" }
      ${buildLocalFile('other', 'other.pem', 'tls_private_key.other.private_key_openssh')}`,
    expected: ['fail', 'error connection-key-wrong'],
  },
  {
    name: 'ProxyCommand',
    command: `ssh ${OPTIONS} -o ProxyCommand="ssh -W %h:%p ${OPTIONS} ${JUMP_HOST}" ubuntu@${PRIVATE_IP}`,
    configuration: BASTION,
    expected: ['ok'],
  },
  {
    name: '-J, which receives no options',
    command: `ssh ${OPTIONS} -J ${JUMP_HOST} ubuntu@${PRIVATE_IP}`,
    configuration: BASTION,
    expected: ['ok', 'warning local-ssh-host-key-prompt', 'warning local-ssh-key-not-offered'],
  },
  { name: 'no user', command: `ssh ${OPTIONS} ${PUBLIC_IP}`, expected: ['unknown', 'warning local-ssh-user-unset'] },
  { name: 'xargs', command: `echo ${HOST} | xargs -n1 ssh ${OPTIONS}`, expected: UNKNOWN },
  { name: 'a container name', command: 'docker run --name ssh alpine true', expected: ['ok'] },
  {
    name: 'timeout and a nested shell',
    command: `timeout 300 bash -c 'until ${BLOCKED_SSH}; do sleep 1; done'`,
    expected: BLOCKED,
  },
  {
    name: 'a subshell that changes directory',
    command: `(cd /tmp && ls); sh run.sh ${PUBLIC_IP}`,
    files: { 'run.sh': 'ssh -o StrictHostKeyChecking=no -i deploy.pem admin@$1' },
    expected: WRONG_USER,
  },
  {
    name: 'a script that sources a sibling',
    command: `bash scripts/run.sh ${PUBLIC_IP}`,
    files: {
      'scripts/run.sh':
        'DIR="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"\n. "$DIR/env.sh"\nssh -o StrictHostKeyChecking=no -i "$DIR/../deploy.pem" $LOGIN@$1',
      'scripts/env.sh': 'LOGIN=admin',
    },
    expected: WRONG_USER,
  },
  {
    name: 'a user that an earlier command creates',
    command: `ssh ${OPTIONS} ${HOST} sudo useradd deploy\nssh ${OPTIONS} deploy@${PUBLIC_IP}`,
    expected: ['ok', 'warning connection-user-wrong'],
  },
  { name: 'a host in a variable', command: `HOST=${PUBLIC_IP}\nssh ${OPTIONS} \\\n admin@$HOST`, expected: WRONG_USER },
  {
    name: 'a destroy-time provisioner',
    command: 'true',
    configuration: `resource "terraform_data" "leave" {
      input = aws_instance.web.public_ip
      provisioner "local-exec" {
        when    = destroy
        command = "ssh -p 2222 -i deploy.pem ubuntu@\${self.input} true"
      }
    }`,
    expected: [...BLOCKED, 'warning destroy-order-unset'],
  },
  {
    name: 'a script over the command limit',
    command: `\${join("\\n", [for i in range(1000) : "true; true; true; true; true; true"])}\n${SSH}`,
    expected: UNKNOWN,
  },
  { name: 'a computed host', command: `ssh ${OPTIONS} ubuntu@$(cat ip.txt)`, expected: UNKNOWN },
  { name: 'unknown options', command: `ssh $SSH_OPTIONS ubuntu@${PRIVATE_IP}`, expected: UNKNOWN },
  { name: 'an alias', command: 'ssh web true', expected: UNKNOWN },
  { name: 'another proxy', command: `ssh -o 'ProxyCommand=nc -x proxy %h %p' ubuntu@${PRIVATE_IP}`, expected: UNKNOWN },
  { name: 'PowerShell', command: SSH, provisionerArguments: 'interpreter = ["pwsh", "-Command"]', expected: UNKNOWN },
  { name: '|| true', command: `${BLOCKED_SSH} || true`, expected: ['ok', 'warning security-group-blocks'] },
  {
    name: 'on_failure = continue',
    command: BLOCKED_SSH,
    provisionerArguments: 'on_failure = continue',
    expected: ['ok', 'warning security-group-blocks'],
  },
  { name: '|| exit 1', command: `${BLOCKED_SSH} || { echo failed; exit 1; }`, expected: BLOCKED },
  { name: 'a retry loop', command: `until ${BLOCKED_SSH}; do sleep 5; done`, expected: BLOCKED },
  {
    name: 'a conditional branch',
    command: `if [ -n "$CI" ]; then ${BLOCKED_SSH}; fi`,
    expected: ['unknown', 'warning security-group-blocks'],
  },
];

test.each(DESTINATION_CASES)('evaluates the connection of $name', async (commandCase) => {
  expect(await summarizeCommandCase(commandCase)).toEqual(commandCase.expected);
});

test.each<CommandCase>([
  { name: 'no wait', command: `${SSH}\n${SSH}\nscp ${OPTIONS} a ${HOST}:`, expected: NO_WAIT },
  { name: 'a wait for the running state', command: `aws ec2 wait instance-running\n${SSH}`, expected: NO_WAIT },
  { name: 'a wait for the status checks', command: `aws ec2 wait instance-status-ok\n${SSH}`, expected: ['ok'] },
  { name: 'ConnectionAttempts', command: `ssh -o ConnectionAttempts=60 ${OPTIONS} ${HOST}`, expected: ['ok'] },
  { name: 'a for loop', command: `for i in $(seq 30); do ${SSH} && break; sleep 2; done\n${SSH}`, expected: ['ok'] },
  { name: 'a port poll', command: `while ! nc -z ${PUBLIC_IP} 22; do sleep 1; done\n${SSH}`, expected: ['ok'] },
  { name: 'a fixed sleep', command: `sleep 60\n${SSH}`, expected: ['ok', 'warning local-ssh-sleep'] },
])('checks the first connection with $name', async (commandCase) => {
  expect(await summarizeCommandCase({ ...commandCase, isFirstConnection: true })).toEqual(commandCase.expected);
});

const WRITE_KEY = "echo '${tls_private_key.deploy.private_key_pem}' > key.pem";
const SSH_WITH_WRITTEN_KEY = `ssh -o StrictHostKeyChecking=no -i key.pem ${HOST}`;

test.each<CommandCase>([
  { name: 'no option', command: `ssh -i ${KEY_PATH} ${HOST}`, expected: ['ok', 'warning local-ssh-host-key-prompt'] },
  {
    name: 'ssh-keyscan',
    command: `ssh-keyscan ${PUBLIC_IP} >> ~/.ssh/known_hosts\nssh -i ${KEY_PATH} ${HOST}`,
    expected: ['ok'],
  },
  { name: 'an earlier accepted key', command: `${SSH}\nscp -i ${KEY_PATH} a ${HOST}:`, expected: ['ok'] },
  {
    name: 'a redirected key',
    command: `${WRITE_KEY}\n${SSH_WITH_WRITTEN_KEY}`,
    expected: ['ok', 'warning local-ssh-key-permissions'],
  },
  {
    name: 'chmod +x',
    command: `${WRITE_KEY}\nchmod +x a.sh\n${SSH_WITH_WRITTEN_KEY}`,
    expected: ['ok', 'warning local-ssh-key-permissions'],
  },
  {
    name: 'a script that runs chmod',
    command: `sh run.sh ${HOST}`,
    files: { 'run.sh': 'chmod 400 key.pem\nssh -o StrictHostKeyChecking=no -i key.pem "$1"' },
    configuration: buildLocalFile('key', 'key.pem', 'tls_private_key.deploy.private_key_pem'),
    expected: ['ok'],
  },
  { name: 'chmod', command: `${WRITE_KEY}\nchmod 600 key.pem\n${SSH_WITH_WRITTEN_KEY}`, expected: ['ok'] },
  {
    name: 'a local_file that a script uses',
    command: `sh run.sh ${HOST}`,
    files: { 'run.sh': 'ssh -o StrictHostKeyChecking=no -i key.pem "$1"' },
    configuration: buildLocalFile('key', 'key.pem', 'tls_private_key.deploy.private_key_pem'),
    expected: ['ok', 'warning local-file-key-permissions'],
  },
])('checks the host key and the key file with $name', async (commandCase) => {
  expect(await summarizeCommandCase(commandCase)).toEqual(commandCase.expected);
});

test('names the written key file when working_dir changes the meaning of its path', async () => {
  const { findings } = await runCommandPreflight({ command: SSH, provisionerArguments: 'working_dir = "ansible"' });
  const finding = findings.find(({ code }) => code === 'local-ssh-key-not-offered');
  expect(finding?.fix?.summary).toContain('Pass ../deploy.pem');
});

test('does not report a missing key file that a command may link', async () => {
  const command = `ln -s deploy.pem key.pem\n${SSH_WITH_WRITTEN_KEY}`;
  const { findings } = await runCommandPreflight({ command });
  expect(findings.map(({ code }) => code)).not.toContain('local-ssh-key-not-offered');
});

test('reports neither a password nor a fix for a connection block', async () => {
  const report = await runCommandPreflight({ command: `sshpass -p hunter2-secret ssh ${OPTIONS} admin@${PUBLIC_IP}` });
  expect(JSON.stringify(report)).not.toMatch(/hunter2|SSHWHY_UNKNOWN/);
  const fix = report.findings.find(({ code }) => code === 'connection-user-wrong')?.fix;
  expect(fix).toMatchObject({ summary: 'Make ssh log in as ubuntu.' });
  expect(fix?.terraform).toBeUndefined();
});

test.each([
  { order: 'after', expected: ['fail', 'error user-data-shuts-ssh-out'] },
  { order: 'before', expected: ['ok'] },
])('checks a command that runs $order a provisioner that blocks the port', async ({ order, expected }) => {
  const lockout = buildProvisioner().replace('"true"', '"sudo ufw --force enable"');
  const command = `provisioner "local-exec" {
    command = "ssh -o ConnectionAttempts=60 -o StrictHostKeyChecking=no -i deploy.pem ubuntu@\${self.public_ip} true"
  }\n`;
  const keyFile =
    'resource "local_sensitive_file" "key" {\nfilename = "deploy.pem"\ncontent = tls_private_key.deploy.private_key_pem\n}\n';
  const report = await runPreflight(
    keyFile + buildInstance('web', order === 'after' ? lockout + command : command + lockout),
  );
  expect(summarizeReport(report)).toEqual(expected);
});
