import type { Command } from 'commander';
import { toAction } from '../action.ts';
import { addOutputFlags, type OutputFlags } from '../flags.ts';

const EXAMPLES = `Examples:
  sshwhy user-data cloud-init.yaml
  sshwhy user-data setup.sh --image al2023    also check the package manager
  ./render-user-data | sshwhy user-data - --json
`;

async function runUserData(file: string, flags: OutputFlags & { image?: string }): Promise<number> {
  const [{ checkUserData }, { printReport }] = await Promise.all([
    import('../../actions/user-data.ts'),
    import('../output.ts'),
  ]);
  return printReport(await checkUserData(file, flags), flags);
}

export function addUserDataCommand(program: Command): void {
  const command = program
    .command('user-data')
    .description('predict what cloud-init will do with this user data')
    .argument('<file>', 'a script, cloud-config or MIME archive, plain or gzipped; - for stdin')
    .addHelpText('before', EXAMPLES)
    .option('--image <name>', "an AMI's name, or ubuntu, debian, al2023, al2, rhel, rocky, alma, fedora, suse, alpine");
  addOutputFlags(command);
  command.action(toAction(runUserData));
}
