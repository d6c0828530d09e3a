// Writes the generated pages of the manual: `npm run docs`.
import { readFileSync, writeFileSync } from 'node:fs';
import type { Argument, Command, Option } from 'commander';
import { createProgram } from '../src/cli/program.ts';
import { LAYERS } from '../src/model/report.ts';
import { FINDING_DEFINITIONS } from '../src/rules/index.ts';

const DOCS_DIRECTORY = new URL('../docs/', import.meta.url);

const FINDINGS_HEADER = `# Findings

<!-- Generated from the rules and their pages by \`npm run docs\`. -->

Each code has a page, which \`sshwhy explain CODE\` prints too. The layers are in the order of the path.

An \`error\` is certain to break, a \`warning\` can break, and a \`note\` is context. \`undecided\` is a missing fact that
decides the answer: the report shows a warning, and the verdict is \`unknown\`. The severity and layer here are the usual
ones, which a finding's circumstances can change.
`;

const FLAGS_HEADER = `# Commands and flags

<!-- Generated from the command definitions by \`npm run docs\`. -->

\`sshwhy COMMAND --help\` prints the same, with examples. A duration is such as \`90s\` or \`5m\`, and at most \`24h\`; a bare
number is seconds, except that \`--for\` requires a unit.
`;

function formatTable(columns: string[], rows: string[][]): string {
  return [columns, columns.map(() => '---'), ...rows]
    .map((cells) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |\n`)
    .join('');
}

/** Returns the first sentence of the page of the finding `code`, without its links. */
function readMeaning(code: string): string {
  const page = readFileSync(new URL(`findings/${code}.md`, DOCS_DIRECTORY), 'utf8');
  const [, opening = ''] = page.split('\n\n');
  const [sentence = ''] = opening.replaceAll('\n', ' ').split(/(?<=\.) (?=[A-Za-z`])/);
  return sentence.replace(/\[([^\]]+)\]\([^)]+\)/g, '$1');
}

function generateFindingsIndex(): string {
  const sections = LAYERS.map((layer) => {
    const rows = Object.entries(FINDING_DEFINITIONS)
      .filter(([, definition]) => definition.layer === layer)
      .map(([code, { severity }]) => [`[${code}](findings/${code}.md)`, severity, readMeaning(code)]);
    return `## ${layer}\n\n${formatTable(['Code', 'Severity', 'Meaning'], rows.sort())}`;
  });
  return [FINDINGS_HEADER, ...sections].join('\n');
}

/** Escapes the Markdown syntax in `helpText`, except for its code spans. */
function escapeHelpText(helpText: string): string {
  return helpText.replace(/(`[^`]*`)|[*<~[]/g, (match, codeSpan) => codeSpan ?? `\\${match}`);
}

function formatCommandSection(command: Command): string {
  const help = command.createHelp();
  const name = command.parent ? `sshwhy ${command.name()}` : 'sshwhy';
  const formatArgument = (argument: Argument): string[] => [
    `\`${argument.name()}\``,
    escapeHelpText(help.argumentDescription(argument)),
  ];
  const formatOption = (option: Option): string[] => [
    `\`${option.flags}\``,
    escapeHelpText(help.optionDescription(option)),
  ];
  const rows = [
    ...help.visibleArguments(command).map(formatArgument),
    ...command.options.filter(({ hidden }) => !hidden).map(formatOption),
  ];
  const table = rows.length > 0 ? `\n${formatTable(['Argument or flag', 'Meaning'], rows)}` : '';
  const description = escapeHelpText(command.description()).replace(/^./, (letter) => letter.toUpperCase());
  return `## \`${name}\`\n\n\`\`\`text\n${name} ${command.usage().split('\n')[0]}\n\`\`\`\n\n${description.replace(/\.?$/, '.')}\n${table}`;
}

function generateFlagReference(): string {
  const program = createProgram();
  const subcommands = program
    .createHelp()
    .visibleCommands(program)
    .filter((command) => program.commands.includes(command));
  return [FLAGS_HEADER, ...[program, ...subcommands].map(formatCommandSection)].join('\n');
}

/** The generator of each page, by its file name in docs/. */
export const PAGE_GENERATORS: Record<string, () => string> = {
  'findings.md': generateFindingsIndex,
  'flags.md': generateFlagReference,
};

if (import.meta.main) {
  for (const [file, generatePage] of Object.entries(PAGE_GENERATORS)) {
    writeFileSync(new URL(file, DOCS_DIRECTORY), generatePage());
  }
}
