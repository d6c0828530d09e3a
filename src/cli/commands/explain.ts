import type { Command } from 'commander';
import { listFindingCodes, readFindingPage } from '../../reporters/finding-pages.ts';
import { InputError } from '../../util/input-error.ts';
import { printText } from '../print-text.ts';

const EXAMPLES = `Examples:
  sshwhy explain nacl-blocks-return    what it means, and how to fix it
  sshwhy explain                       every code
`;

export function addExplainCommand(program: Command): void {
  program
    .command('explain')
    .description('print the manual page of a finding')
    .argument('[code]', "a finding's code; without one, list them all")
    .addHelpText('before', EXAMPLES)
    .action(async (code: string | undefined) => {
      if (code === undefined) return printText(`${listFindingCodes().join('\n')}\n`);
      const normalizedCode = code.trim().toLowerCase();
      const page = readFindingPage(normalizedCode);
      if (page !== undefined) return printText(page);
      const { suggestFindingCode } = await import('../../model/misspelled-code.ts');
      throw new InputError(
        'no-such-code',
        `There is no finding "${code}". ${suggestFindingCode(listFindingCodes(), normalizedCode)}`,
      );
    });
}
