import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { buildAccount, DEMO_IDS, REGION } from '../../../src/cli/demo/account.ts';
import { runSshwhy } from '../../support/cli.ts';
import { startFakeAws } from '../../support/fake-aws.ts';
import { buildMinimalInstance, findLeaks, NETWORK_HCL, SECRET_MARKER } from '../../support/faults/secrets.ts';
import { collectPreflightLines } from '../../support/screen-lines.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const OFFLINE_ARGS = ['--offline', '--source', '203.0.113.7'];

async function runWithoutLeaks(args: string[], options: Parameters<typeof runSshwhy>[1] = {}) {
  const { stdout, stderr } = await runSshwhy(args, { ...options, env: { GITHUB_ACTIONS: 'true', ...options.env } });
  const output = stdout + stderr;
  expect(output.split('\n').filter((line) => SECRET_MARKER.test(line))).toEqual([]);
  return output;
}

// Every secret in this file has the form zq…vx, which SECRET_MARKER matches.
describe('secrets', () => {
  const directory = createDirectoryWithFiles({
    'network.tf': NETWORK_HCL,
    'terraform.tfvars': `file = "zqfilevx it's \\"zqquotedvx\\" $\${zqbracevx}\\tzqtabvx"\nplain = "zqplainvx"`,
    'run.sh': `#!/bin/sh\nTOKEN=zqscriptvx apt-get install nginx\n[[ $PASSWORD == zqtestvx ]]\nmysql -pzqmysqlvx <<< "x"\n`,
    'main.tf': `${['file', 'flag', 'env'].map((name) => `variable "${name}" { sensitive = true }`).join('\n')}
      variable "plain" {}
      ${['var.file', 'var.flag', 'upper(var.env)']
        .map((value, index) =>
          buildMinimalInstance(
            `key_name = ${value}
            user_data = "#!/bin/bash\\napt-get install \${${value}}\\nsudo su - \${${value}}\\necho root:\${var.plain} | chpasswd"
            connection {
              host = self.public_ip
              user = ${value}
              timeout = ${value}
              password = var.plain
              private_key = "-----BEGIN OPENSSH PRIVATE KEY----- zqkeyvx -----END OPENSSH PRIVATE KEY-----"
            }
            provisioner "file" {
              source = "absent/\${${value}}"
              destination = "/etc/\${${value}}"
            }
            provisioner "file" {
              content = ${value}
              destination = "~/\${${value}}"
            }
            provisioner "remote-exec" { script = "run.sh" }
            provisioner "remote-exec" {
              inline = ["source \${${value}}", "apt-get install \${${value}}", "API_TOKEN=zqinlinevx yum install x", "echo \${var.plain}"]
            }
            provisioner "local-exec" {
              command = "sshpass -p zqlocalvx ssh -i \${${value}} ubuntu@\${self.public_ip} 'login --token zqremotevx'"
            }`,
            `web${index}`,
          ),
        )
        .join('')}`,
  });

  // The report is masked before it is given to a format, and JSON shows all of it.
  test.each(['text', 'json'])('in variables, scripts and connections are not in preflight as %s', async (format) => {
    const args = [
      'preflight',
      directory,
      ...OFFLINE_ARGS,
      '--format',
      format,
      '--var',
      'flag=zq1flagvx/zq2flagvx zq3flagvx',
    ];
    expect(await runWithoutLeaks(args, { env: { TF_VAR_env: 'zq1envvx;zq2envvx' } })).toContain('aws_instance.web');
  });

  test('in variables, scripts and connections are not shown on the screens of preflight', async () => {
    const variables = [{ kind: 'var', text: 'flag=zqaflagvx/zqbflagvx zqcflagvx' }];
    const { lines } = await collectPreflightLines(directory, { variables, env: { TF_VAR_env: 'zqaenvvx;zqbenvvx' } });
    expect(findLeaks(lines)).toEqual([]);
    expect(lines.join()).toContain('password = var.plain');
  });

  test.for<{ name: string; files: Record<string, string>; flags: string[] }>([
    { name: 'a broken tfvars file', files: { 'terraform.tfvars': 'a = "zqopenvx\n' }, flags: [] },
    { name: 'a broken JSON tfvars file', files: { 'terraform.tfvars.json': '{"a": zqjsonvx}' }, flags: [] },
    {
      name: 'a value of the wrong type',
      files: { 'a.tf': 'variable "a" { type = list(string) }' },
      flags: ['--var', 'a=zqtypevx['],
    },
    { name: '--var without a name', files: {}, flags: ['--var', 'zqbarevx'] },
    { name: 'a broken state', files: { 'terraform.tfstate': '{"version": 4, "password": zqstatevx}' }, flags: [] },
    {
      name: 'a module source with a password',
      files: { 'a.tf': 'module "a" { source = "git::https://me:zqgitvx@git.invalid/a.git?sshkey=zqsshvx" }' },
      flags: [],
    },
  ])('in $name are not in the error message', async ({ files, flags }) => {
    expect(
      await runWithoutLeaks([
        'preflight',
        createDirectoryWithFiles({ 'network.tf': NETWORK_HCL, ...files }),
        ...OFFLINE_ARGS,
        ...flags,
      ]),
    ).not.toBe('');
  });

  test.each([['preflight', '--offline'], ['--snapshot'], ['user-data']])(
    'in broken JSON are not in %s',
    async (...args) => {
      const file = join(
        createDirectoryWithFiles({ 'a.json': '{"format_version": "1.2", "password": zqplanvx}' }),
        'a.json',
      );
      expect(await runWithoutLeaks([...args, file])).not.toBe('');
    },
  );

  test.each([
    '#cloud-config\npassword: "zqyamlvx\nusers: [',
    '#cloud-config\nchpasswd: zqschemavx\nssh_pwauth: zqboolvx\nssh_authorized_keys:\n  - zqnokeyvx\npassword: [zqlistvx]\n',
    'export DB_PASSWORD=zqfirstvx\n',
    '#!/bin/bash\nTOKEN=zqtokenvx apt-get install x\ncurl -u me:zqcurlvx https://a.invalid | sudo su\npasswd me <<< zqherevx\n',
  ])('in the user data %j are not in the report', async (text) => {
    expect(
      await runWithoutLeaks(['user-data', join(createDirectoryWithFiles({ data: text }), 'data'), '--json']),
    ).toContain('"verdict"');
  });

  test("in external's key and command are not in its output", async () => {
    const identity = '-----BEGIN OPENSSH PRIVATE KEY-----\nzqkeyvx\n-----END OPENSSH PRIVATE KEY-----';
    const query = { target: '127.0.0.1', port: '9', identity, command: 'join --token zqcommandvx', timeout: '1' };
    expect(await runWithoutLeaks(['external'], { stdin: JSON.stringify(query) })).toContain('127.0.0.1');
  });

  test('in a log are not in the report', async () => {
    const stdin = `aws_instance.web: Provisioning with 'remote-exec'...
aws_instance.web (remote-exec): + export DB_PASSWORD=zqlogvx
aws_instance.web (remote-exec): curl: (22) https://me:zqurlvx@a.invalid/?token=zqqueryvx returned error: 403

Error: remote-exec provisioner error

  with aws_instance.web,
  on main.tf line 3, in resource "aws_instance" "web":
error executing "/tmp/terraform_1.sh": Process exited with status 22

Error: local-exec provisioner error

  with aws_instance.db,
Error running command 'sshpass -p zqcommandvx ssh me@127.0.0.1 TOKEN=zqargvx true': exit status 255. Output: ssh: connect to host 127.0.0.1 port 22: Connection refused
`;
    expect(await runWithoutLeaks(['log', '--offline', '--json'], { stdin })).toContain('aws_instance.web');
  });

  test.each([
    ['an endpoint', { AWS_ENDPOINT_URL: 'http://me:zqendpointvx@127.0.0.1:9/?k=zqqueryvx' }],
    ['a proxy', { HTTP_PROXY: 'http://me:zqproxyvx@127.0.0.1:9', HTTPS_PROXY: 'http://me:zqproxyvx@127.0.0.1:9' }],
    ['a broken proxy', { HTTP_PROXY: 'me:zqproxyvx@[', HTTPS_PROXY: 'me:zqproxyvx@[' }],
    ['the address service', { SSHWHY_IP_URL: 'http://me:zqservicevx@127.0.0.1:9/?k=zqqueryvx' }],
    ['credentials', { AWS_SECRET_ACCESS_KEY: 'zqsecretvx', AWS_SESSION_TOKEN: 'zqtokenvx\nzqlinevx' }],
  ])('in the settings of %s are not in the report', async (_, env) => {
    expect(await runWithoutLeaks(['i-0abc123def4567890', '--no-probe', '--timeout', '3', '--json'], { env })).not.toBe(
      '',
    );
  });

  test.skipIf(process.platform === 'win32')(
    'that a ProxyCommand prints are not in the report and the file',
    async () => {
      const home = createDirectoryWithFiles({
        'proxy.sh': 'echo "cannot use $* with $AWS_SESSION_TOKEN as $2 for $DB_PASS" >&2; exit 1',
      });
      const command = `env DB_PASS='zqpinvx zqrestvx' sh ${home}/proxy.sh --proxy-auth me:zqauthvx http://me:zqurlvx@127.0.0.1:9`;
      const config = join(createDirectoryWithFiles({ config: `Host far\n  ProxyCommand ${command}\n` }), 'config');
      const evidencePath = join(home, 'saved.json');
      const env = { AWS_SESSION_TOKEN: 'zqsessionvx' };
      expect(await runWithoutLeaks(['far', '-F', config, '--json'], { env })).toContain('cannot use');
      await runWithoutLeaks(['far', '-F', config, '--save', evidencePath], { env });
      expect(readFileSync(evidencePath, 'utf8')).not.toMatch(SECRET_MARKER);
    },
  );
});

describe('the secrets of a plan and a state', () => {
  const readFixture = (name: string) =>
    readFileSync(`fixtures/plan/${name}`, 'utf8').replaceAll('made-up-token-0123', 'zqavx;zqbvx');
  const buildMainTf = (connection: string) =>
    readFixture('main.tf').replace(
      /\}\n$/,
      `connection {\n host = self.public_ip\n${connection}\n}\nprovisioner "remote-exec" { inline = ["true"] }\n}\n`,
    );

  test('are not in preflight and its screens', async () => {
    const addSuCommand = (text: string) =>
      text.replaceAll('echo ', 'su - ').replaceAll(/(zqbvx|\})\\n"/g, '$1\\nid\\n"');
    const config = createDirectoryWithFiles({
      'main.tf': addSuCommand(buildMainTf('user = var.token\ntimeout = var.token').replace('"zqavx;zqbvx"', 'null')),
      'plan.json': addSuCommand(readFixture('create.plan.json')),
    });
    const { lines } = await collectPreflightLines(join(config, 'plan.json'), { config });
    expect(findLeaks(lines)).toEqual([]);
    expect(lines.join()).toMatch(/su .*\(sensitive\)/);
  });

  test.each([
    ['a user', 'user = terraform_data.login.output\npassword = "zqpasswordvx"'],
    ['a bastion', 'bastion_host = terraform_data.login.output'],
    ['a key', 'private_key = terraform_data.login.output'],
  ])('are not in a diagnosis and its saved file, as %s', async (_, connection) => {
    const state = JSON.parse(readFixture('applied.tfstate'));
    state.resources.find(({ type }: any) => type === 'aws_instance').instances[0].attributes.id = DEMO_IDS.instance;
    const sensitiveInstance = {
      attributes: { output: 'zqstatevx' },
      sensitive_attributes: [[{ type: 'get_attr', value: 'output' }]],
    };
    state.resources.push({ mode: 'managed', type: 'terraform_data', name: 'login', instances: [sensitiveInstance] });
    const cwd = createDirectoryWithFiles({
      'main.tf': `${buildMainTf(connection)}\nresource "terraform_data" "login" {}`,
      'terraform.tfstate': JSON.stringify(state),
      'saved.json': '',
    });
    const { env } = await startFakeAws({ regions: { [REGION]: buildAccount() } });
    const args = ['aws_instance.web', '--no-probe', '--json', '--save', 'saved.json'];
    expect(await runWithoutLeaks(args, { cwd, env })).toContain('"schemaVersion"');
    expect(readFileSync(join(cwd, 'saved.json'), 'utf8')).not.toMatch(SECRET_MARKER);
  });
});
