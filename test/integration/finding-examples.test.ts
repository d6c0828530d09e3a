import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { diagnoseLive } from '../../src/actions/diagnose/index.ts';
import { createTcpPermission } from '../../src/cli/demo/account.ts';
import { writeKnownHosts } from '../../src/cli/demo/home.ts';
import { type Demo, startDemo } from '../../src/cli/demo/index.ts';
import { generateDemoKey } from '../../src/cli/demo/keys.ts';
import type { ScenarioName } from '../../src/cli/demo/scenario-names.ts';
import type { Report } from '../../src/model/report.ts';
import { renderText } from '../../src/reporters/text.ts';
import { createScratchDirectory } from '../support/cli.ts';
import { listCodeBlocks } from '../support/markdown.ts';
import { CALLER, runPreflight, summarizeReport } from '../support/preflight.ts';
import { unwrapLines } from '../support/scenarios.ts';

type CodeBlock = ReturnType<typeof listCodeBlocks>[number];

const BASE_HCL = readFileSync('fixtures/finding-examples/main.tf', 'utf8');
const TOP_LEVEL_BLOCK_PATTERN = /^\w.*?^\}$/gms;
/** Fits the TUI's indented code in an 80-column terminal. */
const MAX_LINE_LENGTH = 76;
/** The transcripts show this address and port 22 instead of the demo's loopback port. */
const EXAMPLE_IP = '192.0.2.1';

const EXAMPLES = readdirSync('docs/findings').flatMap((file) => {
  const page = readFileSync(join('docs/findings', file), 'utf8');
  const [, section] = page.split('\n## Example\n');
  return section ? { code: file.replace('.md', ''), page, blocks: listCodeBlocks(section) } : [];
});
const LIVE_EXAMPLES = EXAMPLES.filter(({ blocks }) => blocks[0]?.language === 'console');
const STATIC_EXAMPLES = EXAMPLES.filter((example) => !LIVE_EXAMPLES.includes(example));

const listCodes = ({ findings }: Pick<Report, 'findings'>) =>
  findings.filter(({ severity }) => severity !== 'note').map(({ code }) => code);

/** Splits the body of the formatted top-level `block` into its arguments and nested blocks. */
const listBodyItems = (block: string) =>
  block
    .slice(block.indexOf('\n') + 1, -1)
    .split(/^(?= {2}\w+ +[={"])/m)
    .map((text) => ({ name: /\w+/.exec(text)![0], text }));

/** Maps an argument of an example to another base item that it removes. */
const REPLACED_ITEMS: Record<string, string> = { security_groups: 'vpc_security_group_ids', vpc_id: 'route' };

/** Merges the resource `block` into the resource of the same address in `hcl`, replacing the items of the same name. */
function mergeResource(hcl: string, block: string) {
  const baseBlock = hcl.match(TOP_LEVEL_BLOCK_PATTERN)!.find((text) => text.startsWith(block.split('\n')[0]!))!;
  const items = listBodyItems(block);
  const replacedNames = items.flatMap(({ name }) => [name, REPLACED_ITEMS[name]]);
  const keptItems = listBodyItems(baseBlock).filter(({ name }) => !replacedNames.includes(name));
  const body = [...keptItems, ...items].map(({ text }) => text).join('');
  return hcl.replace(baseBlock, () => `${block.split('\n')[0]}\n${body}}`);
}

/** Completes `hcl` with the base configuration. Its `connection` and `provisioner` blocks belong to the instance. */
function completeHcl(hcl: string) {
  const blocks = hcl.match(TOP_LEVEL_BLOCK_PATTERN)!;
  const resources = blocks.filter((block) => block.startsWith('resource'));
  const nestedText = blocks
    .filter((block) => !resources.includes(block))
    .join('\n')
    .replace(/^(?=.)/gm, '  ');
  if (nestedText) resources.push(`resource "aws_instance" "web" {\n${nestedText}\n}`);
  return resources.reduce(mergeResource, BASE_HCL);
}

/** Runs a preflight of an HCL example, or of an instance whose user data is the example. */
function checkStaticExample({ language, text }: CodeBlock) {
  const path = createScratchDirectory();
  const isHcl = language === 'hcl';
  const hcl = isHcl ? text : 'resource "aws_instance" "web" {\n  user_data = file("user-data")\n}\n';
  writeFileSync(join(path, 'main.tf'), completeHcl(hcl));
  if (!isHcl) writeFileSync(join(path, 'user-data'), text);
  return runPreflight('', { path });
}

test('30 pages have one failing and one fixed example that fit a terminal', () => {
  expect(EXAMPLES.length).toBeGreaterThanOrEqual(30);
  expect(EXAMPLES.filter(({ blocks }) => blocks.length !== 2)).toEqual([]);
  const lines = EXAMPLES.flatMap(({ blocks }) => blocks).flatMap(({ text }) => text.split('\n'));
  expect(lines.filter((line) => line.length > MAX_LINE_LENGTH)).toEqual([]);
});

test.for(STATIC_EXAMPLES)('$code: only the failing example has the finding', async ({ code, page, blocks }) => {
  const report = await checkStaticExample(blocks[0]!);
  const hasEdits = report.findings.some((finding) => finding.code === code && finding.fix?.edits);
  expect(listCodes(report)).toContain(code);
  if (page.includes('preflight --fix')) expect(hasEdits).toBe(true);
  expect(summarizeReport(await checkStaticExample(blocks[1]!))).toEqual(['ok']);
});

interface LiveSetup {
  scenario: ScenarioName;
  /** Changes the started demo or its request. */
  prepare?: (demo: Demo) => void | Promise<void>;
}

/** Returns a loopback port that has just been closed. */
async function findClosedPort() {
  await using server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  return (server.address() as AddressInfo).port;
}

/** The state in which each failing transcript was taken. Each fixed transcript is that of a healthy instance. */
const LIVE_SETUPS: Record<string, LiveSetup> = {
  'wrong-user': { scenario: 'wrong-user' },
  'wrong-key': { scenario: 'wrong-key' },
  'connection-timeout': {
    scenario: 'public-access',
    // The scenario's host drops packets whatever the account allows.
    prepare: ({ account }) => {
      account.VpcBlockPublicAccessOptions.InternetGatewayBlockMode = 'off';
      account.Vpcs[0]!.BlockPublicAccessStates!.InternetGatewayBlockMode = 'off';
    },
  },
  'connection-refused': {
    scenario: 'healthy',
    prepare: async ({ account, request }) => {
      request.port = await findClosedPort();
      account.SecurityGroups[0]!.IpPermissions = [createTcpPermission(request.port, `${CALLER}/32`)];
    },
  },
  'host-key-changed': {
    scenario: 'healthy',
    prepare: ({ homePath }) => writeKnownHosts(homePath, [generateDemoKey()]),
  },
};

/** Diagnoses the demo of `setup`, asserts that its report has the output lines of `transcript`, and returns it. */
async function checkTranscript(transcript: CodeBlock, { scenario, prepare }: LiveSetup) {
  const demo = await startDemo(scenario);
  onTestFinished(demo.close);
  const [, user, target] = /^\$ sshwhy (?:(\S+)@)?(\S+)/m.exec(transcript.text)!;
  await prepare?.(demo);
  const { report } = await diagnoseLive({ ...demo.request, user, target: target! });
  const output = unwrapLines(renderText(report, { color: false }))
    .replace(/\[127\.0\.0\.1\]:\d+/g, EXAMPLE_IP)
    .replace(/127\.0\.0\.1:\d+/g, `${EXAMPLE_IP}:22`);
  for (const line of transcript.text.match(/^[^$\n].*/gm)!) expect(output).toContain(unwrapLines(line).trim());
  return report;
}

describe.for(LIVE_EXAMPLES)('$code', ({ code, blocks }) => {
  test('the failing transcript matches the demo', async () => {
    expect(listCodes(await checkTranscript(blocks[0]!, LIVE_SETUPS[code]!))).toContain(code);
  });

  test('the fixed transcript matches the demo', async () => {
    expect(summarizeReport(await checkTranscript(blocks[1]!, { scenario: 'healthy' }))).toEqual(['ok']);
  });
});
