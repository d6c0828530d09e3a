import { cpSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import {
  buildInstance,
  buildSetupResource,
  CALLER,
  runPreflight,
  summarizeReport,
} from '../../../support/preflight.ts';
import {
  buildFileProvisioner,
  buildInlineProvisioner,
  buildScriptProvisioner,
  LOCALS_HCL,
  SCRIPT_CASES,
} from '../../../support/script-cases.ts';
import { createDirectoryWithFiles } from '../../../support/terraform.ts';

const buildConnection = (host = 'self.public_ip', user = 'ubuntu') => `connection {
  host        = ${host}
  user        = "${user}"
  private_key = tls_private_key.deploy.private_key_openssh
}\n`;
const buildUbuntuInstance = (body: string) => buildInstance('web', buildConnection() + body);
const buildExternalHostSetup = (body: string, user?: string) =>
  buildSetupResource(buildConnection('"host.example.com"', user) + body);

function runWithFiles(configuration: string, files: Record<string, string | Buffer> = {}) {
  const path = createDirectoryWithFiles({ ...files, 'main.tf': LOCALS_HCL + configuration });
  cpSync('fixtures/preflight/base', path, { recursive: true });
  return runPreflight('', { path });
}

const listFindings = async (configuration: string, files?: Record<string, string | Buffer>) =>
  summarizeReport(await runWithFiles(configuration, files)).slice(1);
const STRICT_SCRIPT_FILES = { 'a.sh': '#!/bin/bash\nset -u\necho "$SITE"\n' };

test.for(SCRIPT_CASES)('$name', async ({ provisioners, expectedFindings, files }) => {
  expect(await listFindings(buildUbuntuInstance(provisioners), files)).toEqual(expectedFindings);
});

describe('severity and location of script findings', () => {
  test("bash syntax is a warning if the host's /bin/sh is unknown", async () => {
    expect(await listFindings(buildExternalHostSetup(buildInlineProvisioner('cat <<< x')))).toEqual([
      'warning script-bash-syntax',
    ]);
  });

  test('on_failure = continue downgrades an error to a warning', async () => {
    const body = 'provisioner "remote-exec" {\n script = "gone.sh"\n on_failure = continue\n}';
    expect(await listFindings(buildUbuntuInstance(body))).toEqual(['warning script-source-missing']);
  });

  test('a missing file outside the configuration directory is only a warning', async () => {
    expect(await listFindings(buildUbuntuInstance(buildScriptProvisioner('../absent/a.sh')))).toEqual([
      'warning script-source-missing',
    ]);
  });

  test('instances share one finding, at the line of the script', async () => {
    const { findings } = await runWithFiles(buildUbuntuInstance(`count = 3\n${buildScriptProvisioner('a.sh')}`), {
      'a.sh': 'true\necho ${var.site}\n',
    });
    expect(findings.filter(({ layer }) => layer === 'script')).toMatchObject([
      { location: { file: 'a.sh', line: 2 }, otherTargets: { length: 2 } },
    ]);
  });

  test('analyzes a script that an earlier resource uploaded, and suggests templatefile', async () => {
    const configuration =
      buildSetupResource(buildConnection('aws_instance.web.public_ip') + buildInlineProvisioner('sudo sh /tmp/a.sh')) +
      buildUbuntuInstance(buildFileProvisioner('a.sh', '/tmp/a.sh'));
    const { findings } = await runWithFiles(configuration, { 'a.sh': 'echo ${var.site}\n' });
    expect(findings[0]?.fix?.terraform).toContain('content = templatefile("${path.module}/a.sh", {\n  site = ');
  });

  test.each([
    {
      name: 'is allowed for root',
      configuration: buildExternalHostSetup(buildFileProvisioner('a.sh', '/etc/a'), 'root'),
      expected: [],
    },
    {
      name: 'is a warning on an unknown AMI',
      configuration: buildExternalHostSetup(buildFileProvisioner('a.sh', '/opt/app/a')),
      expected: ['warning upload-destination-unwritable'],
    },
    {
      name: 'is allowed after chown',
      configuration: buildUbuntuInstance(
        buildInlineProvisioner('sudo chown ubuntu /opt/app') + buildFileProvisioner('a.sh', '/opt/app/a'),
      ),
      expected: [],
    },
    {
      name: 'is an error after chown of another directory',
      configuration: buildUbuntuInstance(
        buildInlineProvisioner('sudo chown ubuntu /srv') + buildFileProvisioner('a.sh', '/opt/a'),
      ),
      expected: ['error upload-destination-unwritable'],
    },
    {
      name: 'is allowed after chown in user data',
      configuration: buildUbuntuInstance(
        `user_data = "#!/bin/sh\\nchown ubuntu /opt"\n${buildFileProvisioner('a.sh', '/opt/a')}`,
      ),
      expected: [],
    },
  ])('an upload to a root-owned directory $name', async ({ configuration, expected }) => {
    expect(await listFindings(configuration, STRICT_SCRIPT_FILES)).toEqual(expected);
  });
});

test.for<[string, string[]]>([
  ['sudo bash a.sh', ['error script-sudo-drops-variable']],
  ["sudo sh -c 'echo $SITE'", ['warning script-sudo-drops-variable']],
  ['sudo sh -c "echo $SITE"', []],
  ['sudo -E bash a.sh', []],
  ['sudo SITE=$SITE bash a.sh', []],
  ['bash a.sh', []],
])('checks whether an exported variable reaches %s', async ([command, expected]) => {
  expect(
    await listFindings(
      buildUbuntuInstance(buildFileProvisioner('a.sh') + buildInlineProvisioner('export SITE=x', command)),
      STRICT_SCRIPT_FILES,
    ),
  ).toEqual(expected);
});

test.each([
  { setting: '', command: 'app ${random_password.db.result}', expected: ['warning script-unquoted-value'] },
  { setting: '', command: "app '${random_password.db.result}'", expected: [] },
  { setting: 'special = false', command: 'app ${random_password.db.result}', expected: [] },
  { setting: 'override_special = "_-"', command: 'app ${random_password.db.result}', expected: [] },
  { setting: '', command: 'app ${self.private_ip}', expected: [] },
])('checks the quoting of a generated value: $setting $command', async ({ setting, command, expected }) => {
  const password = `resource "random_password" "db" {\n length = 20\n ${setting}\n}\n`;
  expect(await listFindings(password + buildUbuntuInstance(buildInlineProvisioner(command)))).toEqual(expected);
});

test.for<[string, string]>([
  ['on call depth', 'sh a.sh\nsh a.sh'],
  ['on calls per provisioner', 'sh b.sh\n'.repeat(1000)],
])('stops analyzing nested scripts at the limit %s', async ([, script]) => {
  const files = { 'a.sh': `${script}\n`, 'b.sh': 'true\n' };
  // A command beyond the limit may have set the execute bit, so nothing is reported.
  expect(
    await listFindings(
      buildUbuntuInstance(
        buildFileProvisioner('a.sh') + buildFileProvisioner('b.sh') + buildInlineProvisioner('sh a.sh', './b.sh'),
      ),
      files,
    ),
  ).toEqual(['warning script-unread']);
});

test.for<[number, string[]]>([
  [49, ['error script-not-executable']],
  [50, ['warning script-unread']],
])('applies the per-host command limit to %i runs of 1,000 commands', async ([runCount, expected]) => {
  const files = { 'a.sh': ':\n'.repeat(1000), 'b.sh': 'true\n' };
  const configuration = buildUbuntuInstance(
    buildFileProvisioner('a.sh') +
      buildFileProvisioner('b.sh') +
      buildInlineProvisioner(...Array(runCount).fill('sh a.sh'), './b.sh'),
  );
  expect(await listFindings(configuration, files)).toEqual(expected);
});

test('analyzes every call within the limits', async () => {
  const files = { 'a.sh': 'sh b.sh\n'.repeat(100), 'b.sh': 'true\n' };
  const configuration = buildUbuntuInstance(
    buildFileProvisioner('a.sh') + buildFileProvisioner('b.sh') + buildInlineProvisioner('sh a.sh', './b.sh'),
  );
  expect(await listFindings(configuration, files)).toEqual(['error script-not-executable']);
});

describe('effects of commands on the host', () => {
  const INSTALL_COMMAND = 'sudo apt-get install -y jq';
  const INSTALL_USER_DATA = 'user_data = "#cloud-config\\npackages: [nginx]\\n"\n';

  test.for<[string[], string[]]>([
    [['sudo su', 'id'], ['error script-waits-for-input']],
    [['sudo apt-get install jq'], ['warning script-waits-for-input']],
    [['yes | sudo apt-get install jq'], []],
    [['newgrp docker', 'id'], ['error script-waits-for-input']],
    [['newgrp docker <<END', 'id', 'END'], []],
    [['sudo bash', 'apt-get update'], ['error script-waits-for-input']],
    [['sudo add-apt-repository ppa:a/b'], ['error script-waits-for-input']],
    [['sudo add-apt-repository -y ppa:a/b'], []],
    [['sudo adduser app'], ['error script-waits-for-input']],
    [['sudo adduser app sudo', "ssh-keygen -N '' -f key", 'ssh-keygen -R host'], []],
    [['ssh-keygen -t ed25519'], ['error script-waits-for-input']],
    [['sudo ufw enable'], ['error script-waits-for-input']],
    [['sudo apt-get update && apt-get install -y jq'], ['error script-needs-root']],
    [['systemctl restart nginx', 'true'], ['warning script-needs-root']],
    [['sudo echo a >/etc/motd'], ['error script-needs-root']],
    [['sudo chown ubuntu /etc/motd', 'echo a >/etc/motd'], []],
    [["sudo sh -c 'apt-get update >/etc/log'", 'systemctl --user start app', 'apt list'], []],
    [['[ "$(id -u)" = 0 ] || exec sudo sh "$0"', 'apt-get update'], []],
    [['sudo source /etc/profile'], ['error script-syntax-error']],
    [['exec </dev/null', 'sudo add-apt-repository ppa:a/b'], []],
    [['tail -f log &', 'cloud-init status --wait'], []],
    [['nohup ./server &'], ['warning script-background-job-ends']],
    [['main() { sudo yum install -y git; }', 'main'], ['warning script-wrong-package-manager']],
    [['unused() { sudo yum install -y git; }', 'true'], []],
    [['sudo reboot'], ['warning script-reboots']],
    [['sudo reboot', 'sleep 60', 'id'], ['error script-reboots']],
    [['sudo shutdown -r +1'], []],
    [['(sleep 2; sudo reboot) &'], []],
  ])('checks the commands %j', async ([commands, expected]) => {
    expect(await listFindings(buildUbuntuInstance(buildInlineProvisioner(...commands)))).toEqual(expected);
  });

  test.each([
    { userData: INSTALL_USER_DATA, commands: [INSTALL_COMMAND], expected: ['warning script-races-cloud-init'] },
    { userData: INSTALL_USER_DATA, commands: ['cloud-init status --wait', INSTALL_COMMAND], expected: [] },
    {
      userData: INSTALL_USER_DATA,
      commands: ['until [ -f /tmp/ready ]; do sleep 1; done', INSTALL_COMMAND],
      expected: [],
    },
    {
      userData: INSTALL_USER_DATA,
      commands: ['cloud-init status', INSTALL_COMMAND],
      expected: ['warning script-races-cloud-init'],
    },
    {
      userData: INSTALL_USER_DATA,
      commands: ['sudo rm /var/lib/dpkg/lock', 'sudo dpkg -i a.deb'],
      expected: ['warning script-races-cloud-init'],
    },
    {
      userData: INSTALL_USER_DATA,
      commands: ['sudo systemctl restart nginx'],
      expected: ['warning script-races-cloud-init'],
    },
    { userData: INSTALL_USER_DATA, commands: ['sudo systemctl restart cron'], expected: [] },
    {
      userData: 'user_data = "#!/bin/sh\\nreboot"\n',
      commands: ['cloud-init status --wait'],
      expected: ['warning script-reboots'],
    },
    { userData: 'user_data = "#!/bin/sh\\nshutdown -r +10"\n', commands: ['id'], expected: [] },
    {
      userData: 'user_data = "#cloud-config\\npower_state: {mode: reboot}"\n',
      commands: ['id'],
      expected: ['warning script-reboots'],
    },
    {
      userData: 'user_data = "#cloud-config\\npower_state: {mode: poweroff, delay: 120}"\n',
      commands: ['id'],
      expected: [],
    },
    { userData: '', commands: [INSTALL_COMMAND], expected: [] },
  ])(
    'checks for a race between the user data $userData and the commands $commands',
    async ({ userData, commands, expected }) => {
      expect(await listFindings(buildUbuntuInstance(userData + buildInlineProvisioner(...commands)))).toEqual(expected);
    },
  );

  test("reports a race with cloud-init on another provider's host", async () => {
    const droplet = `resource "digitalocean_droplet" "web" {\n${INSTALL_USER_DATA}${buildConnection('self.ipv4_address')}${buildInlineProvisioner(INSTALL_COMMAND)}}`;
    expect(await listFindings(droplet)).toContain('warning script-races-cloud-init');
  });

  test('a download requires outbound internet access', async () => {
    const securityGroup = `resource "aws_security_group" "closed" {
      vpc_id = aws_subnet.front.vpc_id
      ingress {
        from_port   = 22
        to_port     = 22
        protocol    = "tcp"
        cidr_blocks = ["${CALLER}/32"]
      }
    }\n`;
    const buildInstanceWithoutEgress = (body: string) =>
      securityGroup + buildInstance('web', buildConnection() + body, '[aws_security_group.closed.id]');
    expect(await listFindings(buildInstanceWithoutEgress(buildInlineProvisioner(INSTALL_COMMAND)))).toEqual([
      'error no-way-out',
    ]);
    expect(await listFindings(buildInstanceWithoutEgress(buildInlineProvisioner(INSTALL_COMMAND, 'true')))).toEqual([
      'warning no-way-out',
    ]);
  });

  test('locates a finding at the line of its inline command', async () => {
    const configuration = buildUbuntuInstance('provisioner "remote-exec" {\n inline = [\n "true",\n "sudo su",\n ]\n}');
    const line = (LOCALS_HCL + configuration).split('\n').indexOf(' "sudo su",') + 1;
    expect((await runWithFiles(configuration)).findings[0]?.location).toEqual({ file: 'main.tf', line });
  });
});

describe('scripts that exceed the analysis limits', () => {
  const OVERSIZED_SCRIPT = `#!/bin/sh\n# ${'x'.repeat(256 * 1024)}\nid\n`;
  const NESTED_SCRIPT = `${'if true; then\n'.repeat(250)}id\n${'fi\n'.repeat(250)}`;
  const uploadAndRun = buildFileProvisioner('a.sh', '/tmp/a.sh') + buildInlineProvisioner('sh /tmp/a.sh');

  test.each([
    {
      name: 'reports an oversized script',
      body: buildScriptProvisioner('a.sh'),
      script: OVERSIZED_SCRIPT,
      expectedMessage: /Cannot analyze a\.sh: it is larger than 256 KiB/,
    },
    {
      name: 'reports an oversized uploaded script',
      body: uploadAndRun,
      script: OVERSIZED_SCRIPT,
      expectedMessage: /a\.sh.* larger than 256 KiB/,
    },
    {
      name: 'reports an oversized inline script',
      body: 'provisioner "remote-exec" {\n inline = [file("a.sh")]\n}',
      script: OVERSIZED_SCRIPT,
      expectedMessage: /inline.* larger than 256 KiB/,
    },
    {
      name: 'reports deeply nested if statements',
      body: buildScriptProvisioner('a.sh'),
      script: NESTED_SCRIPT,
      expectedMessage: /nested too deeply/,
    },
    {
      name: 'reports deeply nested command substitutions',
      body: uploadAndRun,
      script: `echo ${'$(echo '.repeat(250)}${')'.repeat(250)}\n`,
      expectedMessage: /nested too deeply/,
    },
    {
      name: 'reports a recursive script',
      body: uploadAndRun,
      script: 'sh /tmp/a.sh\n',
      expectedMessage: /exceed the limit on script calls/,
    },
    {
      name: 'does not report an oversized script that never runs',
      body: buildFileProvisioner('a.sh', '/tmp/a.sh'),
      script: OVERSIZED_SCRIPT,
    },
    { name: 'does not report a small script', body: buildScriptProvisioner('a.sh'), script: '#!/bin/sh\nid\n' },
    {
      name: 'does not report a script with a syntax error, which has its own finding',
      body: buildScriptProvisioner('a.sh'),
      script: 'if true; then\nid\n',
    },
  ])('$name', async ({ name, body, script, expectedMessage }) => {
    const { findings } = await runWithFiles(buildUbuntuInstance(body), { 'a.sh': script });
    expect(findings.filter(({ code }) => code === 'script-unread')).toMatchObject(
      expectedMessage
        ? [
            {
              severity: name.includes('deeply nested') ? 'note' : 'warning',
              message: expect.stringMatching(expectedMessage),
            },
          ]
        : [],
    );
  });
});
