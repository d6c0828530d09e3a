import { describe, expect, test } from 'vitest';
import { buildInstance, buildResource, runPreflight, summarizeReport } from '../../../support/preflight.ts';
import { buildFileProvisioner, buildInlineProvisioner } from '../../../support/script-cases.ts';

const buildConnection = (extraArguments = '') => `connection {
  host        = self.public_ip
  user        = "ubuntu"
  private_key = tls_private_key.deploy.private_key_openssh
  ${extraArguments}
}\n`;
const buildUserData = (text: string) => `user_data = ${JSON.stringify(text).replaceAll('${', '$$${')}\n`;
const buildBashUserData = (body: string) => buildUserData(`#!/bin/bash\n${body}\n`);
const FILES = { 'app.conf': 'port = 80\n', 'site/index.html': '', 'install.sh': 'apt-get install -y postfix\n' };

async function listFindings(configuration: string) {
  return summarizeReport(await runPreflight(configuration, {}, FILES)).slice(1);
}

const listHostFindings = (body: string) => listFindings(buildInstance('web', buildConnection() + body));

describe('package prompts', () => {
  const WARNING = ['warning script-waits-for-input'];
  const EXPORT = 'export DEBIAN_FRONTEND=noninteractive';

  test.for([
    { commands: ['sudo apt-get install unzip'], expected: [] },
    { commands: ['sudo apt install lsb-release wget'], expected: [] },
    { commands: ['sudo apt install curl'], expected: WARNING },
    { commands: ['sudo apt install htop'], expected: WARNING },
    { commands: ['sudo apt-get install -y mailutils'], expected: WARNING },
    { commands: ['sudo apt-get install -y ttf-mscorefonts-installer'], expected: WARNING },
    { commands: ['sudo apt-get install -y --no-install-recommends mailutils krb5-user'], expected: [] },
    { commands: ['sudo apt-get install unzip jq'], expected: WARNING },
    { commands: ['sudo apt-get install -y git postfix'], expected: WARNING },
    { commands: [EXPORT, 'sudo apt-get install -y krb5-user'], expected: WARNING },
    { commands: ['DEBIAN_FRONTEND=noninteractive sudo apt install -y slapd'], expected: WARNING },
    { commands: [EXPORT, 'sudo -E apt-get install -y krb5-user'], expected: [] },
    { commands: ['sudo DEBIAN_FRONTEND=noninteractive apt-get install -y postfix'], expected: [] },
    { commands: ['sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y postfix'], expected: [] },
    { commands: [`sudo sh -c '${EXPORT}; apt-get install -y postfix'`], expected: [] },
    { commands: ['sudo debconf-set-selections answers', 'sudo apt-get install -y postfix'], expected: [] },
    { commands: ['sudo apt-get install -y postfix </dev/null'], expected: [] },
  ])('$commands', async ({ commands, expected }) => {
    expect(await listHostFindings(buildInlineProvisioner(...commands))).toEqual(expected);
  });

  test('mailutils does not prompt on Debian', async () => {
    const image = `data "aws_ami" "debian" {
      most_recent = true
      owners      = ["136693071363"]
      filter {
        name   = "name"
        values = ["debian-12-amd64-*"]
      }
    }\n`;
    const body = buildConnection().replace('ubuntu', 'admin') + buildInlineProvisioner('sudo apt install -y mailutils');
    expect(await listFindings(image + buildInstance('web', body).replace('ami.ubuntu', 'ami.debian'))).toEqual([]);
  });

  test.for([
    { command: 'sudo bash install.sh', expected: WARNING },
    { command: 'sudo DEBIAN_FRONTEND=noninteractive bash install.sh', expected: [] },
  ])('an uploaded script run with $command', async ({ command, expected }) => {
    expect(await listHostFindings(buildFileProvisioner('install.sh') + buildInlineProvisioner(command))).toEqual(
      expected,
    );
  });
});

test.for([
  { path: '"~/run.sh"', expected: ['error upload-destination-unexpanded'] },
  { path: '"$HOME/bin/run_%RAND%.sh"', expected: ['error upload-destination-unexpanded'] },
  { path: '"/home/ubuntu/run.sh"', expected: [] },
])('script_path = $path', async ({ path, expected }) => {
  const body = buildConnection(`script_path = ${path}`) + buildInlineProvisioner('true');
  expect(await listFindings(buildInstance('web', body))).toEqual(expected);
});

describe('the parent directory of an upload', () => {
  const UPLOAD = buildFileProvisioner('app.conf', '/tmp/conf/app.conf');
  const WARNING = ['warning upload-parent-missing'];

  test.for([
    { name: 'is missing', body: UPLOAD, expected: WARNING },
    { name: 'is missing under the home directory', body: buildFileProvisioner('site', 'www/site'), expected: WARNING },
    { name: 'is created later', body: UPLOAD + buildInlineProvisioner('mkdir /tmp/conf'), expected: WARNING },
    { name: 'is not the one created', body: buildInlineProvisioner('mkdir /tmp/logs') + UPLOAD, expected: WARNING },
    { name: 'is created earlier', body: buildInlineProvisioner('cd /tmp && mkdir conf') + UPLOAD, expected: [] },
    { name: 'is uploaded earlier', body: buildFileProvisioner('site', '/tmp/conf') + UPLOAD, expected: [] },
    { name: 'may be in an archive', body: buildInlineProvisioner('tar xf /tmp/a.tar') + UPLOAD, expected: [] },
    { name: 'is created by user data', body: buildBashUserData('mkdir /tmp/conf') + UPLOAD, expected: [] },
    { name: 'is .ssh', body: buildFileProvisioner('app.conf', '.ssh/app.conf'), expected: [] },
  ])('$name', async ({ body, expected }) => {
    expect(await listHostFindings(body)).toEqual(expected);
  });
});

test.for([
  { content: '"local.motd"', expected: ['warning script-quoted-reference'] },
  { content: '"aws_instance.web[0].id"', expected: ['warning script-quoted-reference'] },
  { content: 'local.motd', expected: [] },
  { content: '"local.example.com"', expected: [] },
])('content = $content', async ({ content, expected }) => {
  const body = `${buildConnection()}provisioner "file" {\ncontent = ${content}\ndestination = "/tmp/motd"\n}`;
  expect(await listFindings(`locals {\nmotd = "hello"\n}\n${buildInstance('web', body)}`)).toEqual(expected);
});

describe('a wait for cloud-init in user data', () => {
  const WAIT = 'cloud-init status --wait';

  test.for([
    { name: 'is last', userData: buildBashUserData(`${WAIT}\necho done`), command: 'true', severity: 'warning' },
    {
      name: 'is last in runcmd',
      userData: buildUserData(`#cloud-config\nruncmd:\n- ${WAIT}`),
      command: 'true',
      severity: 'warning',
    },
    { name: 'is awaited', userData: buildBashUserData(WAIT), command: WAIT, severity: 'error' },
    {
      name: 'blocks a write',
      userData: buildBashUserData(`${WAIT}\necho >/tmp/ready`),
      command: 'true',
      severity: 'error',
    },
    {
      name: 'is in bootcmd',
      userData: buildUserData(`#cloud-config\nbootcmd:\n- ${WAIT}`),
      command: 'true',
      severity: 'error',
    },
  ])('$name', async ({ userData, command, severity }) => {
    expect(await listHostFindings(userData + buildInlineProvisioner(command))).toEqual([
      `${severity} user-data-waits-for-itself`,
    ]);
  });
});

test.for([
  { script: 'set -eu\ncd "$HOME"', expected: ['error user-data-home-unset'] },
  { script: 'set -o nounset\necho "${HOME}"', expected: ['error user-data-home-unset'] },
  { script: 'set -e\ngit config --global user.name ci', expected: ['error user-data-home-unset'] },
  { script: 'mkdir -p $HOME/.kube', expected: ['warning user-data-home-unset'] },
  { script: 'set -u\nset +u\nmkdir $HOME/a', expected: ['warning user-data-home-unset'] },
  { script: 'set -u\nexport HOME=/root\ncd $HOME', expected: [] },
  { script: 'set -u\ncd "${HOME:-/root}"', expected: [] },
  { script: "su - ubuntu -c 'mkdir $HOME/a'\nsudo -u ubuntu git config --global a.b c", expected: [] },
  { script: "cat >/tmp/a <<'EOF'\n$HOME\nEOF\nexport PATH=$PATH:$HOME/bin", expected: [] },
  { script: 'source /etc/profile\ncd $HOME', expected: [] },
])('HOME in $script', async ({ script, expected }) => {
  expect(await listFindings(buildInstance('web', buildBashUserData(script)))).toEqual(expected);
});

describe('metadata requests', () => {
  const METADATA_URL = 'http://169.254.169.254/latest/meta-data/instance-id';
  const buildOptions = (tokens: string) => `metadata_options {\nhttp_tokens = "${tokens}"\n}\n`;
  const WARNING = ['warning user-data-imdsv1'];

  test.for([
    { script: `id=$(wget -qO- ${METADATA_URL})`, tokens: 'required', expected: WARNING },
    { script: `curl -s ${METADATA_URL}`, tokens: 'optional', expected: [] },
    { script: `curl -sH "X-aws-ec2-metadata-token: $T" ${METADATA_URL}`, tokens: 'required', expected: [] },
    { script: `curl $FLAGS ${METADATA_URL}`, tokens: 'required', expected: [] },
  ])('$script with $tokens tokens', async ({ script, tokens, expected }) => {
    expect(await listFindings(buildInstance('web', buildBashUserData(script) + buildOptions(tokens)))).toEqual(
      expected,
    );
  });

  test('the Ubuntu 24.04 AMI requires tokens by default', async () => {
    expect(await listFindings(buildInstance('web', buildBashUserData(`curl ${METADATA_URL}`)))).toEqual(WARNING);
  });

  test('a launch template requires tokens', async () => {
    const body = `${buildBashUserData(`curl ${METADATA_URL}`)}launch_template {\nid = aws_launch_template.web.id\n}`;
    const template = buildResource('aws_launch_template.web', buildOptions('required'));
    expect(await listFindings(template + buildInstance('web', body))).toEqual(WARNING);
  });
});

describe('fstab entries', () => {
  const buildAppend = (options: string) =>
    buildBashUserData(`echo "UUID=$ID /scratch xfs ${options} 0 2" | tee -a /etc/fstab`);
  const MOUNTS = buildUserData('#cloud-config\nmounts:\n- [/dev/nvme1n1, /scratch, ext4, defaults]');
  const WARNING = ['warning user-data-mount-blocks-boot'];

  test.for([
    { name: 'without nofail', type: 'i4i.large', userData: buildAppend('noatime'), expected: WARNING },
    { name: 'on a type without the d option', type: 'trn1.2xlarge', userData: MOUNTS, expected: WARNING },
    { name: 'in mounts', type: 'c6gd.large', userData: MOUNTS, expected: WARNING },
    { name: 'with nofail', type: 'i4i.large', userData: buildAppend('defaults,nofail'), expected: [] },
    { name: 'with unknown options', type: 'i4i.large', userData: buildAppend('$OPTIONS'), expected: [] },
    { name: 'without an instance store', type: 'm7i.large', userData: buildAppend('noatime'), expected: [] },
  ])('$name', async ({ type, userData, expected }) => {
    expect(await listFindings(buildInstance('web', userData).replace('t3.micro', type))).toEqual(expected);
  });
});

test.for([
  { body: buildBashUserData('ln -sf bash /bin/sh'), expected: [] },
  { body: buildInlineProvisioner('sudo dpkg-reconfigure -f noninteractive dash'), expected: [] },
  { body: buildBashUserData('ln -s /bin/sh /usr/local/bin/shell'), expected: ['error script-bash-syntax'] },
])('bash syntax in inline commands after $body', async ({ body, expected }) => {
  expect(await listHostFindings(body + buildInlineProvisioner('source /etc/profile'))).toEqual(expected);
});
