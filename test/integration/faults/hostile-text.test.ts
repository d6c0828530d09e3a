import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createElement } from 'react';
import { describe, expect, test } from 'vitest';
import type { Evidence } from '../../../src/model/evidence.ts';
import { createMissingFact } from '../../../src/model/fact.ts';
import { toHclString } from '../../../src/model/hcl-string.ts';
import type { Report } from '../../../src/model/report.ts';
import { renderAnnotations } from '../../../src/reporters/annotations.ts';
import { renderJson } from '../../../src/reporters/json.ts';
import { renderJunit } from '../../../src/reporters/junit.ts';
import { renderMarkdown } from '../../../src/reporters/markdown.ts';
import { renderSarif } from '../../../src/reporters/sarif.ts';
import { renderText } from '../../../src/reporters/text.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { parseConsole } from '../../../src/sources/aws/console/index.ts';
import { PromptFrame } from '../../../src/tui/components/prompt.tsx';
import { PickerScreen } from '../../../src/tui/picker/screen.tsx';
import { ScanScreen } from '../../../src/tui/scan/screen.tsx';
import { WaitScreen } from '../../../src/tui/wait/screen.tsx';
import { escapeUnprintable } from '../../../src/util/text.ts';
import { addConnectEndpoint, addJumpHost, ONLINE_SSM_AGENT, removePublicIp } from '../../support/access-paths.ts';
import { buildDeniedAttempt, buildFailedAttempt, buildProbe, buildSuccessfulAttempt } from '../../support/attempts.ts';
import { createScratchDirectory } from '../../support/cli.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';
import { collectDiagnosisLines, collectPreflightLines, collectScreenLines } from '../../support/screen-lines.ts';
import { createDirectoryWithFiles, evaluateTerraformFiles } from '../../support/terraform.ts';
import { buildTwoVpcEvidence, replaceTransitWithPeering } from '../../support/two-vpc-evidence.ts';

/** A shell that executes `>ran` in a payload creates the file `ran`. */
const PAYLOADS = {
  shell: `a'b"c $(>ran) \`>ran\` ;>ran \${x} $\${y} %{z} \\ </x>&`,
  control: 'a\x1b]0;x\x07\x1b[201~\b\f\x9b\u202e\n>ran\n::error::x\r```\n',
  invisible: 'a\u200bb\u200dc\u2060\ufeff\u{e0041}\u2067',
  dash: '--planted=x',
  shorthand: 'a}],IpRanges=[{CidrIp=0.0.0.0/0',
};
const DIRECTORIES = { configuration: '.', root: '.' };

const blockAllLayers = (network: any) => {
  network.securityGroups.items['sg-1'].ingress = [];
  network.acls.items['acl-1'].outbound = [];
  network.routeTables.items['rtb-1'].routes.pop();
};
const SCENARIOS: Record<string, (network: any, target: any) => unknown> = {
  closed: blockAllLayers,
  stopped: (network) => Object.assign(network.instances.items['i-1'], { state: 'stopped' }),
  'no address': (network) => Object.assign(network.interfaces.items['eni-1'].addresses[0], { public: null }),
  'wrong user': (_, target) =>
    Object.assign(target, {
      user: { value: 'admin', origin: { kind: 'flag', name: '-l' } },
      probe: buildProbe(buildDeniedAttempt('admin')),
    }),
  'open modes': (_, target) =>
    Object.assign(target.keys[0], { problem: { kind: 'open-modes', detail: 'remote-text' } }),
  banner: (_, target) =>
    Object.assign(target, { probe: buildProbe(buildFailedAttempt('banner', 'closed', {}, 'remote-text')) }),
  endpoint: (network, target) => [removePublicIp(network, target), addConnectEndpoint(network, target)],
  'jump host': (network, target) => [removePublicIp(network, target), addJumpHost(network, target)],
  'systems manager': (network, target) => {
    removePublicIp(network, target);
    network.instances.items['i-1'].systemsManager = ONLINE_SSM_AGENT;
  },
};
const INJECTION_POINTS =
  /"(web-1|deploy|deploy\.pem|dev|admin|remote-text|eu-west-1|(?:i|sg|acl|rtb|eni|subnet|vpc|igw|eice)-\w+)"/g;

function buildInjectedEvidence(scenario: string, payload: string, shouldInject: (name: string) => boolean): Evidence {
  const evidence = buildHealthyEvidence((network, target) => {
    Object.assign(target.scope ?? {}, { profile: { value: 'dev', origin: { kind: 'flag', name: '--profile' } } });
    SCENARIOS[scenario]?.(network, target);
  });
  const injectPayload = (match: string, name: string) => (shouldInject(name) ? JSON.stringify(payload + name) : match);
  return JSON.parse(JSON.stringify(evidence).replace(INJECTION_POINTS, injectPayload));
}

/**
 * Runs `commands` with stub programs on PATH, and returns the arguments that the stubs received. The ssh stub runs its
 * ProxyCommand, as OpenSSH does.
 */
function captureArguments(commands: string[]): string[] {
  const dir = createScratchDirectory();
  const record = `printf '%s\\0' "$@" >>arguments`;
  const proxy = `for word; do :; done; host=\${word##*@}
    for word; do case $word in ProxyCommand=*%h*) word=\${word#*=}; (eval "\${word%%\\%h*}$host\${word#*\\%h}");; esac; done`;
  for (const name of ['aws', 'ssh', 'sshwhy', 'chmod']) {
    writeFileSync(join(dir, name), `#!/bin/sh\n${record}\n${name === 'ssh' ? proxy : ''}\n`, { mode: 0o755 });
  }
  writeFileSync(join(dir, 'arguments'), '');
  const run = spawnSync('/bin/sh', ['-c', commands.join('\n')], { cwd: dir, env: { PATH: dir }, encoding: 'utf8' });
  expect(run.stderr).toBe('');
  expect(readdirSync(dir)).not.toContain('ran');
  return readFileSync(join(dir, 'arguments'), 'utf8').split('\0');
}

function expectEscapedLines(lines: string[]) {
  expect(lines.filter((line) => /[\p{Cc}\p{Cf}]|^\s*::error::|^\s*>ran/u.test(line))).toEqual([]);
}

async function expectEscapedOutput(report: Report) {
  const outputs = [
    renderText(report, { color: false, verbose: true }),
    renderJson(report),
    await renderSarif(report, DIRECTORIES, () => ''),
    renderJunit(report, { directories: DIRECTORIES, failOn: 'unknown' }),
    renderMarkdown(report, DIRECTORIES),
    renderAnnotations(report, DIRECTORIES),
  ];
  expectEscapedLines(outputs.flatMap((output) => output.split('\n')));
  expect(JSON.parse(outputs[1]!)).toEqual(JSON.parse(JSON.stringify(report)));
  expect(outputs[3]).not.toContain('</x>');
}

async function expectValidHcl(report: Report) {
  for (const { fix } of report.findings) {
    if (!fix?.terraform) continue;
    const isResourceBlock = /^resource /m.test(fix.terraform);
    await evaluateTerraformFiles({
      'main.tf': isResourceBlock ? fix.terraform : `resource "a_b" "c" {\n${fix.terraform}\n}\n`,
    });
  }
}

const listFixCommands = ({ findings }: Report) => findings.flatMap(({ fix }) => fix?.commands ?? []);

describe.each(Object.entries(PAYLOADS))('%s characters', (_, payload) => {
  test.each([
    ['names', (name: string) => !/^[a-z]+-\w+$/.test(name) || name === 'web-1'],
    ['IDs', (name: string) => /^[a-z]+-\w+$/.test(name)],
  ])('in %s are escaped in every output format and fix', async (_, shouldInject) => {
    const reports = Object.keys(SCENARIOS).map((scenario) =>
      diagnose(buildInjectedEvidence(scenario, payload, shouldInject)),
    );
    for (const report of reports) await Promise.all([expectEscapedOutput(report), expectValidHcl(report)]);
    const commands = reports.flatMap(listFixCommands);
    expect(commands.filter((command) => escapeUnprintable(command) !== command)).toEqual([]);
    if (escapeUnprintable(payload) !== payload) expect(JSON.stringify(reports)).toContain('No command is shown');
    else expect(commands).not.toEqual([]);
    const words = captureArguments(commands);
    expect(words.filter((word, index) => word.startsWith('--planted') && words[index - 1] !== '-i')).toEqual([]);
  });

  test('are escaped on every screen and in copied text', async () => {
    const evidence = buildInjectedEvidence('closed', payload, (name) => !/^[a-z]+-\w+$/.test(name) || name === 'web-1');
    const row = { id: payload, name: payload, state: payload, address: payload };
    const listInstances = async (_scope: object, { onPage }: any) => onPage([row]);
    const picker: any = { initialScope: { profile: payload }, listInstances };
    const scan: any = { runScan: async () => diagnose(evidence), probeMode: 'never' };
    const runWait = ({ onStatus }: any) => new Promise(() => onStatus({ phase: 'timeout', detail: payload }));
    const prompt = {
      text: `Code: ${payload}`.replaceAll('\n', ' '),
      isSecret: true,
      input: '',
      error: 'no',
      resolve() {},
    };
    const screens = [
      await collectDiagnosisLines(evidence),
      await collectScreenLines(createElement(PickerScreen, picker)),
      await collectScreenLines(createElement(ScanScreen, scan), ['\t']),
      await collectScreenLines(
        createElement(WaitScreen, { target: payload, timeoutMs: 1000, startedAt: Date.now(), runWait }),
      ),
      await collectScreenLines(createElement(PromptFrame, { header: null, prompt })),
    ];
    for (const lines of screens) expect(lines.join()).toContain(escapeUnprintable(payload).slice(0, 8));
    expectEscapedLines(screens.flat());
  });

  test("in console output and in a rule's description are escaped", async () => {
    const evidence = buildHealthyEvidence((network, target) => {
      const console = parseConsole(`[    9.000000] Kernel panic - not syncing: boom ${payload}`);
      Object.assign(network.instances.items['i-1'] ?? {}, { console });
      const [rule] = network.securityGroups.items['sg-1']?.ingress ?? [];
      Object.assign(rule ?? {}, { description: `admins ${payload}` });
      target.probe = buildProbe(buildFailedAttempt('tcp', 'timeout'));
    });
    const lines = await collectDiagnosisLines(evidence);
    for (const quoted of ['boom ', 'admins ']) expect(lines.join()).toContain(quoted);
    expectEscapedLines(lines);
    await expectEscapedOutput(diagnose(evidence));
  });

  test('round-trip through an HCL string', () => {
    const quoted = toHclString(payload);
    expect(escapeUnprintable(quoted)).toBe(quoted);
    expect(quoted).not.toMatch(/\\[bf]/);
    const decodeCodePoint = (_: string, hex: string) => String.fromCodePoint(Number.parseInt(hex, 16));
    expect(JSON.parse(quoted.replace(/\\U(\w{8})/g, decodeCodePoint)).replace(/([$%])\1\{/g, '$1{')).toBe(payload);
  });

  test('in a for_each key, a file name and a script path are escaped', async () => {
    const key = toHclString(payload);
    const name = process.platform === 'win32' ? 'web' : `w${payload.replaceAll('/', '')}`;
    const dir = createDirectoryWithFiles({
      'network.tf': readFileSync('fixtures/preflight/base/network.tf', 'utf8'),
      [`${name}.tf`]: `resource "aws_security_group" "each" {
        for_each = toset([${key}])
        vpc_id = aws_vpc.main.id
      }
      resource "aws_instance" "web" {
        for_each = toset([${key}])
        ami = data.aws_ami.ubuntu.id
        subnet_id = aws_subnet.front.id
        vpc_security_group_ids = [aws_security_group.each[each.key].id]
        connection {
          host = self.public_ip
          user = each.key
          timeout = each.key
        }
        provisioner "file" {
          content = "x"
          destination = "/etc/\${each.key}"
        }
        provisioner "local-exec" { command = "ssh \${each.key}@\${self.public_ip} true" }
      }
      resource "terraform_data" "later" {
        connection { host = aws_instance.web[${key}].public_ip }
        provisioner "remote-exec" { script = each.key }
      }`,
    });
    const { report, lines } = await collectPreflightLines(dir);
    expect(report.findings.map(({ code }) => code)).toContain('security-group-blocks');
    expectEscapedLines(lines.slice(0, -1));
    await expectEscapedOutput(report);
    await expectValidHcl(report);
  });
});

test('a security group ID cannot inject a CIDR block into a fix command', () => {
  const peer = `sg-2${PAYLOADS.shorthand}`;
  const evidence = buildHealthyEvidence((network, target) => {
    removePublicIp(network, target);
    const existingIds = new Set(Object.keys(network.instances.items));
    addJumpHost(network, target);
    const jump = Object.values(network.instances.items).find(({ id }) => !existingIds.has(id));
    Object.assign(network.interfaces.items[jump?.interfaceIds[0] ?? ''] ?? {}, { securityGroupIds: [peer] });
    network.securityGroups.items[peer] = { ...network.securityGroups.items['sg-1'], id: peer } as never;
    Object.assign(network.securityGroups.items['sg-1'] ?? {}, { ingress: [] });
    target.destination = { interfaceId: 'eni-1', kind: 'private', addressIndex: 0 };
    target.source = {
      value: { kind: 'instance', instanceId: jump?.id ?? '' },
      origin: { kind: 'flag', name: '--source' },
    };
  });
  const fix = diagnose(evidence).findings.find(({ code }) => code === 'security-group-blocks')?.fix;
  expect(fix).toMatchObject({ commands: [], summary: expect.stringContaining('No command is shown') });
});

test('a suggested ssh command includes the jump hosts', () => {
  const evidence = buildHealthyEvidence(SCENARIOS['wrong user']);
  const [target] = evidence.targets;
  const buildJumpTarget = (id: string, port: number, via?: string) => ({
    ...target,
    ...{ id, via, instanceId: null, destination: null, isJump: true, probe: buildProbe(buildSuccessfulAttempt()) },
    host: { value: id, origin: { kind: 'jump-host' } },
    keys: [],
    port: { value: port, origin: { kind: 'flag', name: '-J' } },
  });
  const targets = [
    buildJumpTarget('gate', 22),
    buildJumpTarget('2001:db8::1', 2222, 'gate'),
    { ...target, via: '2001:db8::1' },
  ];
  expect(listFixCommands(diagnose({ ...evidence, targets } as Evidence))).toContain(
    "ssh -J 'admin@gate,admin@[2001:db8::1]:2222' -i deploy.pem ubuntu@198.51.100.24",
  );
});

test("a command for another account's resource does not use the caller's profile", () => {
  const evidence = buildInjectedEvidence('closed', '', () => false);
  Object.assign(evidence.network.acls.items['acl-1'] ?? {}, { ownerId: '210987654321' });
  Object.assign(evidence.network.securityGroups.items['sg-1'] ?? {}, { ownerId: '123456789012' });
  const findFix = (layer: string) => diagnose(evidence).findings.find((finding) => finding.layer === layer)?.fix;
  expect(findFix('nacl')?.commands).toEqual([expect.stringMatching(/--profile PROFILE_FOR_210987654321$/)]);
  expect(findFix('nacl')?.summary).toContain('Replace PROFILE_FOR_210987654321 with a profile of that account.');
  expect(findFix('security-group')?.commands).toEqual([expect.stringMatching(/--profile dev$/)]);
});

test("the command that accepts a peering connection uses a profile of the accepter's account", () => {
  const evidence = buildTwoVpcEvidence(replaceTransitWithPeering, ({ network }) =>
    Object.assign(network.peerings.items['pcx-1'], { state: 'pending-acceptance' }),
  );
  Object.assign(Object.values(evidence.network.peerings.items)[0]?.sides[1] ?? {}, { ownerId: '210987654321' });
  expect(listFixCommands(diagnose(evidence))).toContainEqual(
    expect.stringMatching(/accept-vpc.* PROFILE_FOR_210987654321$/),
  );
});

test('security group rules that were not read are shown as unknown', () => {
  const missingFact = createMissingFact('it was not looked up');
  const evidence = buildHealthyEvidence((network) =>
    Object.assign(network.securityGroups.items['sg-1'] ?? {}, {
      ingress: [{ protocol: missingFact, ports: missingFact, peer: missingFact }],
    }),
  );
  expect(renderText(diagnose(evidence), { color: false, verbose: true })).toMatch(
    /> rules not known +it was not looked up/,
  );
});

test("the network ACL step's summary gives the result for each direction", () => {
  const getAclSummary = (blockedDirection: string) =>
    diagnose(
      buildHealthyEvidence((network) => Object.assign(network.acls.items['acl-1'] ?? {}, { [blockedDirection]: [] })),
    ).targets[0]?.path.find(({ layer }) => layer === 'nacl')?.summary;
  expect(getAclSummary('outbound')).toBe('inbound: rule 100 allows · outbound: denied');
  expect(getAclSummary('inbound')).toBe('inbound: denied · outbound: rule 100 allows');
});
