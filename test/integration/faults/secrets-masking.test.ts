import { describe, expect, test } from 'vitest';
import { prepareLiveRun } from '../../../src/actions/diagnose/prepare.ts';
import { previewReport } from '../../../src/actions/pipeline/index.ts';
import { maskSecrets } from '../../../src/model/secrets/report.ts';
import {
  buildFailedAttempt,
  buildFailedCommandAttempt,
  buildProbe,
  buildSuccessfulAttempt,
} from '../../support/attempts.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';
import { buildMinimalInstance, findLeaks, NETWORK_HCL, SECRET_MARKER } from '../../support/faults/secrets.ts';
import { collectDiagnosisLines, collectPreflightLines } from '../../support/screen-lines.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

test('masks a secret in its quoted, escaped and lowercase forms, but not in a Terraform address', () => {
  const secret = "zqonevx's\t${zqtwovx}";
  const forms = ["'zqonevx'\"'\"'s\t${zqtwovx}'", "zqonevx's\\x09${zqtwovx}", "zqonevx's\\t$${zqtwovx}"];
  expect(maskSecrets(forms, [secret]).join()).not.toMatch(SECRET_MARKER);
  const identifiers = { target: 'aws_instance.web', resource: 'sg-zqvx\n', cells: ['zqprotocolvx'] };
  expect(maskSecrets(identifiers, ['web', 'sg-zqvx\n', 'ZqProtocolVx'])).toEqual({
    target: 'aws_instance.web',
    resource: '(sensitive)\n',
    cells: ['(sensitive)'],
  });
});

test('masks a password that the host echoes', async () => {
  const { toPipelineInput } = await prepareLiveRun({
    target: 'i-1',
    env: { SSHWHY_PASSWORD: 'zqpasswordvx' },
  } as never);
  const attempt = {
    ...buildFailedCommandAttempt('ubuntu', 1, 'no zqpasswordvx here'),
    loginBanner: 'API_TOKEN=zqbannervx',
  };
  const report = JSON.stringify(
    previewReport(
      toPipelineInput(buildHealthyEvidence((_, target) => Object.assign(target, { probe: buildProbe(attempt) }))),
    ),
  );
  expect(report).toContain('no *** here');
  expect(report).not.toMatch(SECRET_MARKER);
});

const CONNECTION = 'connection {\n host = self.public_ip\n user = "ubuntu"\n}';

test.each([
  { name: 'a user', body: 'user_data = "#!/bin/sh\\nsudo su - ${var.secret}\\nid"', secret: 'zqavx;zqbvx' },
  { name: 'a user in quotes', body: 'user_data = "#!/bin/sh\\nsudo su - ${var.secret}\\nid"', secret: "zq'a'vx" },
  { name: 'part of a word', body: 'user_data = "#!/bin/sh\\nsudo su - app${var.secret}\\nid"', secret: 'zqavx' },
  {
    name: 'a command next to another secret',
    body: 'user_data = "#!/bin/sh\\nsu - ${var.secret}\\nid ${sensitive("app")}"',
    secret: 'zqavx;app',
  },
  { name: 'a line of a whole script', body: 'user_data = var.secret', secret: '#!/bin/sh\nsu zqavx\nid\n' },
  {
    name: 'a YAML value',
    body: 'user_data = "#cloud-config\\nusers: [{name: ${var.secret}}]"',
    secret: 'zqavx, shell: /sbin/nologin, ssh_authorized_keys: [no]',
  },
  {
    name: 'an alias',
    body: `${CONNECTION}\nprovisioner "remote-exec" { inline = ["#!/bin/bash", "alias \${var.secret}"] }`,
    secret: 'zqavx=ls\nzqavx',
  },
  {
    name: "a template's variable in a fix",
    body: `${CONNECTION}\nprovisioner "remote-exec" { inline = ["echo \${var.secret}"] }`,
    secret: '${var.zqavx-x}',
  },
  {
    name: 'an ssh option',
    body: 'provisioner "local-exec" { command = "ssh -o ${var.secret} ubuntu@${self.public_ip} true" }',
    secret: 'zqavx zqbvx',
  },
  {
    name: 'a destination directory',
    body: `${CONNECTION}\nprovisioner "file" {\n content = "x"\n destination = "/srv/\${var.secret}/"\n}`,
    secret: 'zqavx/zqbvx',
  },
])('does not leak a sensitive value used as $name', async ({ body, secret }) => {
  const runWithSecret = (sensitive: boolean) => {
    const main = `variable "secret" { sensitive = ${sensitive} }\n${buildMinimalInstance(body)}`;
    return collectPreflightLines(createDirectoryWithFiles({ 'network.tf': NETWORK_HCL, 'main.tf': main }), {
      env: { TF_VAR_secret: secret },
    });
  };
  const [unmasked, masked] = [await runWithSecret(false), await runWithSecret(true)];
  expect(findLeaks(unmasked.lines)).not.toEqual([]);
  expect(findLeaks(masked.lines)).toEqual([]);
  expect(masked.report.findings.map(({ code }) => code)).toEqual(unmasked.report.findings.map(({ code }) => code));
});

test("does not mask the words of a passphrase in the report's own text", async () => {
  const main = `variable "secret" { sensitive = true }\n${buildMinimalInstance('user_data = "#!/bin/sh\\nsu - zqavx\\necho ${var.secret}"')}`;
  const { lines } = await collectPreflightLines(
    createDirectoryWithFiles({ 'network.tf': NETWORK_HCL, 'main.tf': main }),
    {
      env: { TF_VAR_secret: 'the shell is not in a hurry' },
    },
  );
  expect(lines.join()).toContain('zqavx');
  expect(lines.join()).not.toContain('(sensitive)');
});

test.each(['instance', 'password', 'group', 'login'])(
  'leaves messages unchanged when the password is "%s"',
  async (word) => {
    const runWithSecret = async (password: string) => {
      const body = `connection {\n host = self.public_ip\n password = var.secret\n}\nprovisioner "remote-exec" { inline = ["true"] }`;
      const main = `variable "secret" { sensitive = true }\n${buildMinimalInstance(body)}`;
      const dir = createDirectoryWithFiles({ 'network.tf': NETWORK_HCL, 'main.tf': main });
      const { report } = await collectPreflightLines(dir, { env: { TF_VAR_secret: password } });
      return [report.summary, report.findings.map(({ message, fix }) => [message, fix])];
    };
    expect(await runWithSecret(word)).toEqual(await runWithSecret('zqavx'));
  },
);

test('does not mask enumerated values that equal a secret', () => {
  const target = { symptom: 'timeout', attempts: [{ outcome: { stage: 'tcp', kind: 'timeout' } }] };
  expect(maskSecrets(target, ['timeout', 'tcp'])).toEqual(target);
});

test('hides unmarked secrets in the source excerpt on screen', async () => {
  const main = `provider "aws" {
    alias = "other"
    secret_key = "zqprovidervx"
    version = "1.0"
  }
  variable "plain" { default = "zqdefaultvx" }
  ${buildMinimalInstance(`note = "zqnotevx" # zqcommentvx
    user_data = <<-EOT
      #!/bin/sh
      setup zqbeforevx
      sudo su - app; setup zqsamevx
      setup zqaftervx
    EOT
    connection {
      /* zqblockvx */
      private_key = <<EOT
zqkeyvx
EOT
      timeout = "5" // zqtrailingvx
      password = "zqpasswordvx"
      pin = 9081726
      host = self.private_ip
    }
    provisioner "remote-exec" { inline = ["setup zqinlinevx", "apt-get install nginx"] }`)}`;
  const { lines } = await collectPreflightLines(
    createDirectoryWithFiles({ 'network.tf': NETWORK_HCL, 'main.tf': main }),
  );
  expect(findLeaks(lines)).toEqual([]);
  expect(lines.join('\n')).not.toContain('9081726');
  for (const row of ['user_data = …', 'timeout = "5"', 'password = …', 'pin = …']) expect(lines.join()).toContain(row);
});

describe('a token in remote output', () => {
  const remoteOutput = 'No. API_TOKEN=zqnamedvx https://me:zqurlvx@a.invalid zqtokenvx0123456789abcdefghij';

  test.each([
    ['a failed command', buildFailedCommandAttempt('ubuntu', 1, remoteOutput)],
    ['an invalid banner', buildFailedAttempt('banner', 'protocol', {}, remoteOutput)],
    [
      'a disconnection',
      buildFailedAttempt(
        'login',
        'closed',
        { login: buildSuccessfulAttempt().login, loginBanner: remoteOutput },
        remoteOutput,
      ),
    ],
    [
      'the output of a profile',
      {
        ...buildSuccessfulAttempt(),
        command: { exitStatus: 0, otherOutput: remoteOutput, leadingOutput: remoteOutput },
      },
    ],
  ])('is masked in the findings and screens for %s', async (_, attempt) => {
    const evidence = buildHealthyEvidence((_, target) => Object.assign(target, { probe: buildProbe(attempt) }));
    const lines = await collectDiagnosisLines(evidence);
    expect(findLeaks([...lines, JSON.stringify(previewReport({ evidence, secrets: {} }))])).toEqual([]);
    expect(lines.join()).toContain('API_TOKEN=***');
  });

  test('is masked without suppressing a finding that depends on the masked text', () => {
    const attempt = buildFailedCommandAttempt(
      'ubuntu',
      142,
      `token: Please login as the user "admin" rather than that. ${remoteOutput}`,
    );
    const report = previewReport({
      evidence: buildHealthyEvidence((_, target) => Object.assign(target, { probe: buildProbe(attempt) })),
      secrets: {},
    });
    expect(report.findings[0]?.code).toBe('login-redirected');
    expect(findLeaks([JSON.stringify(report)])).toEqual([]);
  });
});

test('does not mask a missing reason that resembles a secret', () => {
  const source = { missing: 'Profile dev gave no credentials: expired' };
  const evidence = buildHealthyEvidence((_, target) => Object.assign(target, { source }));
  expect(JSON.stringify(previewReport({ evidence, secrets: {} }))).toContain(source.missing);
});
