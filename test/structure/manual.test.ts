import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join, matchesGlob } from 'node:path';
import type { Command } from 'commander';
import { split } from 'shlex';
import { expect, test } from 'vitest';
import { files } from '../../package.json';
import { PAGE_GENERATORS } from '../../scripts/docs.ts';
import { createProgram } from '../../src/cli/program.ts';
import { listCodeBlocks, readSection, stripCodeBlocks } from '../support/markdown.ts';

const listPages = (directory: string) =>
  readdirSync(directory).flatMap((file) => (file.endsWith('.md') ? [join(directory, file)] : []));
const MANUAL = listPages('docs');
const WRITTEN_PAGES = MANUAL.filter((page) => !(basename(page) in PAGE_GENERATORS));
const PACKAGED_PAGES = ['README.md', 'CHANGELOG.md', ...MANUAL, ...listPages('docs/findings')];
const PAGES = [...PACKAGED_PAGES, ...listPages('docs/development')];
const readPage = (page: string) => readFileSync(page, 'utf8');
const listCaptures = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1]!);
const listCodeSpans = (markdown: string) =>
  listCaptures(stripCodeBlocks(markdown), /`([^`]+)`/g).map((span) => span.replace('\n', ' '));
const listLinks = (markdown: string) =>
  listCaptures(stripCodeBlocks(markdown).replace(/`[^`]+`/g, ''), /\]\(([^)]+)\)/g);

/** Converts `heading` to its anchor, as GitHub does. */
const toAnchor = (heading: string) =>
  heading
    .toLowerCase()
    .replace(/[^\w -]/g, '')
    .replaceAll(' ', '-');

function isResolvable(page: string, link: string) {
  const [path, anchor] = link.split('#');
  const file = path ? join(dirname(page), path) : page;
  if (!existsSync(file)) return false;
  return (
    !anchor ||
    listCaptures(stripCodeBlocks(readPage(file)), /^#+ (.+)/gm).some((heading) => toAnchor(heading) === anchor)
  );
}

test('every link resolves', () => {
  const broken = PAGES.flatMap((page) =>
    listLinks(readPage(page)).flatMap((link) =>
      /^https?:/.test(link) || isResolvable(page, link) ? [] : `${page}: ${link}`,
    ),
  );
  expect(broken).toEqual([]);
});

test('the README links every page of the manual', () => {
  const linked = listLinks(readPage('README.md'));
  expect(MANUAL.filter((page) => !linked.includes(page))).toEqual([]);
});

const isPackaged = (path: string) => files.some((entry) => matchesGlob(path, entry) || path.startsWith(`${entry}/`));

test('the package has the manual and the files that it links to, but no development page', () => {
  const linkedFiles = PACKAGED_PAGES.flatMap((page) =>
    listLinks(readPage(page))
      .filter((link) => !/^(https?:|#)/.test(link))
      .map((link) => join(dirname(page), link.split('#')[0]!)),
  );
  expect([...MANUAL, ...linkedFiles].filter((path) => !isPackaged(path))).toEqual([]);
  expect(listPages('docs/development').filter(isPackaged)).toEqual([]);
});

test('the manual has at most 14 written pages and 13,000 words', () => {
  const wordCount = WRITTEN_PAGES.flatMap((page) => readPage(page).match(/\S+/g) ?? []).length;
  expect(WRITTEN_PAGES.length).toBeLessThanOrEqual(14);
  expect(wordCount).toBeLessThanOrEqual(13_000);
});

const listCommands = (program: Command) => [
  program,
  ...program.commands.filter((command) => command.name() !== '__complete'),
];
const listFlags = ({ options }: Command) => options.flatMap(({ short, long }) => [short ?? [], long ?? []].flat());

/** Parses `line` with the real parser, without running it, and returns the error message if there is one. */
function getUsageError(line: string) {
  const program = createProgram();
  for (const command of listCommands(program)) command.action(() => {}).configureOutput({ writeOut: () => {} });
  try {
    program.parse(split(line), { from: 'user' });
  } catch (error: any) {
    if (error.exitCode !== 0) return error.message as string;
  }
  return undefined;
}

/** The arguments of each call, up to a comment, a redirection or the next command. */
function listInvocations(code: string) {
  const calls = listCaptures(
    code.replaceAll('\\"', "'"),
    /(?:^ *|[$|&(] *|(?:run:|entry:|-|=false) |command += ")sshwhy (.+)/gm,
  );
  return calls.map((call) => call.replace(/\s+(#|\||&&|\d?>|<).*|\)"?$/, '').replace(/^([^"]*)"$/, '$1'));
}

test('every command line parses', () => {
  const usageErrors = PAGES.flatMap((page) => {
    const blocks = listCodeBlocks(readPage(page)).filter(({ language }) => language !== 'text');
    const blockResults = blocks.flatMap(({ text }) => listInvocations(text)).map((line) => [line, getUsageError(line)]);
    // Prose may name a command or a flag without its argument, or with a placeholder for it.
    const spanResults = listCodeSpans(readPage(page))
      .flatMap(listInvocations)
      .map((line) => [line, getUsageError(line)])
      .filter(([, usageError]) => !/missing|(argument|value) '[A-Z]+' is invalid/.test(usageError ?? ''));
    return [...blockResults, ...spanResults].map(
      ([line, usageError]) => usageError && `${page}: sshwhy ${line}: ${usageError}`,
    );
  });
  expect(usageErrors.length).toBeGreaterThan(80);
  expect(usageErrors.filter(Boolean)).toEqual([]);
  expect(listInvocations('a | sshwhy log --tea > b').map(getUsageError)).toEqual([expect.stringContaining('--tea')]);
});

/** Flags of other programs that the docs name alone. */
const FOREIGN_FLAGS = ['--filters', '--force', '--query'];

test('every flag that is named exists', () => {
  const known = [...listCommands(createProgram()).flatMap(listFlags), '--help', ...FOREIGN_FLAGS];
  const unknown = PAGES.flatMap((page) =>
    listCodeSpans(readPage(page))
      .flatMap((span) => listCaptures(span, /^(--[a-z][a-z-]*)/g))
      .flatMap((flag) => (known.includes(flag) ? [] : `${page}: ${flag}`)),
  );
  expect(unknown).toEqual([]);
});

const REFERENCE = 'docs/flags.md';

test.for(listCommands(createProgram()).map((command) => [command.name(), command] as const))(
  'the reference has exactly the flags of %s',
  ([name, command]) => {
    const commandSection = readSection(REFERENCE, command.parent ? `\`sshwhy ${name}\`` : '`sshwhy`');
    const listed = listCaptures(commandSection, /^\| `(-[^`<[]+)/gm).flatMap((cell) =>
      listCaptures(cell, /(-[\w-]+)/g),
    );
    expect(listed.sort()).toEqual(listFlags(command).sort());
  },
);
