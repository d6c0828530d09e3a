// biome-ignore-all lint/suspicious/noTemplateCurlyInString: HCL and shell syntax

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { test } from 'vitest';
import { EMERGENCY_CONSOLE, INVALID_YAML_CONSOLE, PANIC_CONSOLE } from '../../../src/cli/demo/consoles.ts';
import { preflight } from '../../../src/index.ts';
import { analyzeUserData } from '../../../src/parsers/cloud-init/index.ts';
import { BUILT_IN_FUNCTIONS } from '../../../src/parsers/hcl/functions/index.ts';
import { loadHclParser, parseHclTemplate } from '../../../src/parsers/hcl/syntax/parse.ts';
import { findDialectIssues } from '../../../src/parsers/shell/index.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { diagnoseLog } from '../../../src/rules/log/index.ts';
import { diagnoseUserData } from '../../../src/rules/user-data/standalone.ts';
import { parseConsole } from '../../../src/sources/aws/console/index.ts';
import { readLog } from '../../../src/sources/logs/read.ts';
import { decodeEvidence } from '../../../src/sources/snapshot/format.ts';
import { wrapSnapshotErrors } from '../../../src/sources/snapshot/json.ts';
import { readSnapshot } from '../../../src/sources/snapshot/read.ts';
import { buildReplayEvidence } from '../../../src/sources/snapshot/replay.ts';
import type { ClientSettings } from '../../../src/sources/ssh/client.ts';
import { lookUpHostKey, readKnownHost } from '../../../src/sources/ssh/handshake/host-key/known-hosts.ts';
import { parseState } from '../../../src/sources/terraform/plan/state.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { assertNoCrash, generateMutations, generateSubstitutions, readFixture } from '../../support/faults/fuzz.ts';
import { buildInlineProvisioner, LOCALS_HCL, SCRIPT_CASES } from '../../support/script-cases.ts';
import { BAD_SUBSTITUTIONS, BASHISMS, PORTABLE_SCRIPTS } from '../../support/shell-dialect-cases.ts';
import { parseTestScript } from '../../support/shell-parser.ts';
import { createSnapshotDirectory } from '../../support/snapshots.ts';
import { createDirectoryWithFiles, evaluateTerraformFiles } from '../../support/terraform.ts';
import { buildCloudConfig, buildMultipart } from '../../support/user-data.ts';

const HCL_TOKENS = ['${', '%{', '~}', '$${', '<<E\n', '\nE\n', '[*]', '.*', '...', '=>', '?', 'for ', '/*', '::', '.0'];
const SHELL_TOKENS = ['$(', '${', '$((', '`', '<<E\n', '\nE\n', '&&', '|', ';', '>', '[[', 'sudo ', 'sh -c ', 'env '];
const EXPRESSIONS = readFixture('expressions/succeed.txt')
  .split('\n')
  .filter((line) => /^[^#]/.test(line));
const VALUES = [
  ...'null true 0 -1 1.5 22 1e18 1e400 [] {} [null] [[]] [1,"a"] ["a","b"] {a=null} {a={b=1}} toset(["a"])'.split(' '),
  ...['', 'a', '%', '%[9]d', '(', '__proto__', '10.0.0.0/8', '::/0', '2020-01-01T00:00:00Z', '\0'].map((text) =>
    JSON.stringify(text),
  ),
  ...['timestamp()', '[timestamp()]', '{(timestamp())=1}', 'sensitive("a")', 'sensitive([1])', '{__proto__=1}'],
];
const value = fc.constantFrom(...VALUES);
const { expression } = fc.letrec<{ expression: string }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 2 },
    value,
    fc
      .tuple(
        fc.constantFrom(...Object.keys(BUILT_IN_FUNCTIONS)),
        fc.array(tie('expression'), { minLength: 1, maxLength: 3 }),
      )
      .map(([name, args]) => `${name}(${args.join(', ')})`),
    fc
      .tuple(
        fc.constantFrom('@ ? @ : @', '@[@]', '@[*].a', '@ % @ == @', '{for k, v in @ : @ => v... if @}', '"${@}-${@}"'),
        fc.array(tie('expression'), { minLength: 3, maxLength: 3 }),
      )
      .map(([form, parts]) => parts.reduce((text, part) => text.replace('@', () => `(${part})`), form)),
  ),
}));
const JSON_VALUE = /(?<=": ?)(?:"(?:[^"\\]|\\.)*"|[\w.-]+|\[\]|\{\})/g;
const jsonValue = fc.constantFrom(...'null true -1 1e99 "" "x" "__proto__" "::/0" [] {} [null] [{}] [[]]'.split(' '));

async function evaluateExpressions(expressions: string[]) {
  const locals = expressions.map((text, index) => `v${index} = ${text}\n`).join('');
  const references = expressions.map((_, index) => `local.v${index}`);
  const main = `locals {\n${locals}}\nresource "null_resource" "x" {\n triggers = [${references}]\n}\n`;
  const configuration = await evaluateTerraformFiles({ 'main.tf': main });
  return configuration.filterResources(() => true).map((resource) => resource.get('triggers'));
}

test('evaluates mutated expressions without crashing', () =>
  assertNoCrash(generateMutations(EXPRESSIONS, HCL_TOKENS), 300, (text) => evaluateExpressions([text])));

test('evaluates functions and operators on values of any type without crashing', () =>
  assertNoCrash(fc.array(expression, { minLength: 20, maxLength: 20 }), 100, evaluateExpressions));

test('parses mutated templates without crashing', async () => {
  await loadHclParser();
  const sample = 'a ${x} $${y}\n%{ for k, v in m ~}\n ${k}%{ if v }1%{ else }${"${v}"}%{ endif }\n%{~ endfor }\n';
  await assertNoCrash(generateMutations([sample], HCL_TOKENS), 500, (text) => parseHclTemplate(text, 'a.tftpl'));
});

const USER_DATA = buildCloudConfig(`users:
  - default
  - name: deploy
    shell: /bin/bash
    groups: [sudo]
    ssh_authorized_keys:
      - ssh-ed25519 AAAA deploy
ssh_pwauth: true
bootcmd: &early
  - [sh, -c, ufw enable]
runcmd: *early
packages: [git]
write_files:
  - path: /etc/ssh/sshd_config.d/a.conf
    encoding: text/plain
    content: |
      Port 2222
merge_how: list(append)+dict()`);
const SCRIPT =
  '#!/bin/bash\nset -e\nuseradd -m a\necho k >> /home/a/.ssh/authorized_keys\nsed -i s/22/23/ /etc/ssh/sshd_config\nreboot\n';

test('runs a preflight on mutated configurations without crashing', async () => {
  const network = readFixture('preflight/base/network.tf');
  const samples = [
    buildInlineProvisioner('sudo apt-get update'),
    ...SCRIPT_CASES.slice(0, 12).map(({ provisioners }) => provisioners),
  ].map(
    (steps) => `${network}${LOCALS_HCL}
resource "aws_instance" "fuzzed" {
  count = 1
  ami = "ami-1"
  key_name = "deploy"
  subnet_id = aws_subnet.${/"aws_subnet" "(\w+)"/.exec(network)?.[1]}.id
  vpc_security_group_ids = [aws_security_group.${/"aws_security_group" "(\w+)"/.exec(network)?.[1]}.id]
  associate_public_ip_address = true
  user_data = ${JSON.stringify(USER_DATA)}
  connection {
    host = self.public_ip
    user = "ubuntu"
    port = 22
    timeout = "1m"
    private_key = file("key")
  }
  ${steps}
}
`,
  );
  const path = createDirectoryWithFiles({});
  const inputs = fc.oneof(
    generateMutations(samples, HCL_TOKENS),
    generateSubstitutions(samples, /(?<== ).*[^{[(\n]$/gm, expression),
  );
  await assertNoCrash(inputs, 150, (text) => {
    writeFileSync(join(path, 'main.tf'), text);
    return preflight({ path, offline: true, source: '203.0.113.7', env: {} });
  });
});

test('reads mutated plans and states without crashing', async () => {
  const dir = createDirectoryWithFiles({ 'main.tf': readFixture('plan/main.tf') });
  const path = join(dir, 'plan.json');
  await assertNoCrash(
    generateSubstitutions([readFixture('plan/create.plan.json')], JSON_VALUE, jsonValue),
    40,
    (text) => {
      writeFileSync(path, text);
      return preflight({ path, config: dir, offline: true, env: {} });
    },
  );
  const states = generateSubstitutions([readFixture('plan/applied.tfstate')], JSON_VALUE, jsonValue);
  await assertNoCrash(states, 100, (text) => parseState(text, 'state'));
});

test('checks mutated user data without crashing', () => {
  const encoded = Buffer.from(SCRIPT).toString('base64');
  const samples = [
    USER_DATA,
    SCRIPT,
    `## template: jinja\n${USER_DATA}\nhostname: {{ v1.id }}`,
    `#cloud-config-archive\n- type: text/cloud-config\n  content: ${JSON.stringify(USER_DATA)}\n`,
    buildMultipart(
      ['text/cloud-config', USER_DATA],
      ['text/x-shellscript', encoded, 'Content-Transfer-Encoding: base64'],
    ),
  ];
  const tokens = ['--B\n', '&a ', '*a', '*early', '<<: ', '!!binary ', '? ', '---\n', '|', '{{', ...SHELL_TOKENS];
  const inputs = fc.oneof(
    generateMutations(samples, tokens),
    generateSubstitutions([USER_DATA], /(?<=[:-] ).*$|(?<=:)\n(?: .*\n)*.+/gm, jsonValue),
  );
  return assertNoCrash(inputs, 600, (text) =>
    diagnoseUserData(analyzeUserData({ bytes: Buffer.from(text), file: 'a' }), 'ubuntu'),
  );
});

test('checks mutated shell scripts without crashing', () => {
  const samples = [
    SCRIPT,
    ...PORTABLE_SCRIPTS,
    ...BASHISMS.map(({ script }) => script),
    ...BAD_SUBSTITUTIONS.map(([script]) => script),
  ];
  return assertNoCrash(generateMutations(samples, SHELL_TOKENS), 1500, (text) =>
    findDialectIssues(parseTestScript(text), 'dash'),
  );
});

test('diagnoses mutated logs without crashing', () => {
  const names = readdirSync(new URL('../../../fixtures/logs', import.meta.url)).filter((name) => name.endsWith('.log'));
  const samples = names.map((name) => readFixture(`logs/${name}`));
  const inputs = fc.oneof(
    generateMutations(samples, ['Error: ', '│', '╷', '╵', '\x1b[']),
    generateSubstitutions(samples, JSON_VALUE, jsonValue),
  );
  return assertNoCrash(inputs, 300, async (text) => diagnoseLog(await readLog([Buffer.from(text)], 'log')));
});

test('parses mutated console output without crashing', () => {
  const keys = '-----BEGIN SSH HOST KEY KEYS-----\nssh-ed25519 AAAAC3Nz root\n-----END SSH HOST KEY KEYS-----\n';
  const samples = [EMERGENCY_CONSOLE, INVALID_YAML_CONSOLE, PANIC_CONSOLE].map((text) => `${text}\n${keys}`);
  return assertNoCrash(generateMutations(samples, ['ci-info: ', '|', '\x1b[']), 500, parseConsole);
});

test('reads mutated known_hosts files without crashing', () => {
  const key = `ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI${'A'.repeat(43)}`;
  const sample = `web,!db,*.a ${key}\n@revoked w?b ${key}\n|1|c2FsdA==|aGFzaA== ${key}\n[web]:2222 ${key}\n`;
  const file = join(createScratchDirectory(), 'known_hosts');
  const settings = { hostName: { value: 'web' }, port: { value: 2222 }, knownHostsFiles: [file] } as ClientSettings;
  return assertNoCrash(generateMutations([sample], ['|1|', '?', '!', '@cert-authority ']), 300, async (text) => {
    writeFileSync(file, text);
    lookUpHostKey(await readKnownHost(settings), Buffer.alloc(4), ['ssh-ed25519']);
  });
});

test('decodes mutated saved evidence without crashing', () => {
  const samples = ['healthy', 'everything', 'user-data'].map((name) => readFixture(`evidence/v1/${name}.json`));
  const inputs = fc.oneof(generateMutations(samples), generateSubstitutions(samples, JSON_VALUE, jsonValue));
  return assertNoCrash(inputs, 200, (text) => decodeEvidence(text, 'saved.json'));
});

test('replays a snapshot directory of mutated AWS CLI responses without crashing', () => {
  const directory = createSnapshotDirectory();
  const files = readdirSync(directory).map((name) => join(directory, name));
  const combinedText = files.map((file) => readFileSync(file, 'utf8')).join('\n');
  return assertNoCrash(generateSubstitutions([combinedText], JSON_VALUE, jsonValue), 80, async (text) => {
    for (const [index, line] of text.split('\n').entries()) writeFileSync(files[index] as string, line);
    const snapshot = await readSnapshot(directory);
    wrapSnapshotErrors(directory, () =>
      diagnose(buildReplayEvidence(snapshot, { probe: true, source: '203.0.113.7' }).evidence),
    );
  });
});
