import type { Command } from 'commander';
import { toLazyAction } from '../action.ts';

const EXAMPLE = `Example:
  data "external" "kernel" {
    program = ["sshwhy", "external"]
    query   = { target = aws_instance.web.id, command = "uname -r" }
  }

The query needs a target. It may also set command, user, identity, port, jump,
via, instance_connect, region, profile, source, host_key and timeout.
Terraform reruns the command on every plan, and keeps the query and the output
in its state: pass identity as a path, and do not fetch secrets this way.
`;

export function addExternalCommand(program: Command): void {
  program
    .command('external')
    .description('act as the program of a Terraform `external` data source')
    .addHelpText('before', EXAMPLE)
    .action(toLazyAction(() => import('../runs/external.ts')));
}
