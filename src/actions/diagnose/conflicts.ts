import { InputError } from '../../util/input-error.ts';
import type { LiveRequest } from './request.ts';

type ConflictingOptions = Partial<
  Pick<
    LiveRequest,
    | 'via'
    | 'jump'
    | 'instanceConnect'
    | 'probe'
    | 'client'
    | 'sshConfig'
    | 'scriptPath'
    | 'inventory'
    | 'inspectHost'
    | 'hostOutput'
  >
>;

/** Throws an `InputError` for a combination of options in which one would be silently ignored. */
export function checkOptionConflicts({
  via,
  jump,
  instanceConnect,
  probe,
  client,
  sshConfig,
  scriptPath,
  inventory,
  inspectHost,
  hostOutput,
}: ConflictingOptions): void {
  if (inspectHost && hostOutput !== undefined) {
    throw new InputError('bad-usage', '--inspect-host cannot be used with --host-output, which supplies its result.');
  }
  if (client === 'terraform' && sshConfig !== undefined) {
    throw new InputError('bad-usage', '-F cannot be used with --client terraform: Terraform does not read ssh_config.');
  }
  if (client === 'terraform' && inventory?.length) {
    throw new InputError('bad-usage', '--inventory cannot be used with --client terraform: Ansible runs OpenSSH.');
  }
  if (client !== 'terraform' && scriptPath !== undefined) {
    throw new InputError('bad-usage', '--script-path requires --client terraform: only Terraform uploads a script.');
  }
  if (via && jump !== undefined && jump !== 'none') {
    throw new InputError('bad-usage', `--via ${via} cannot be used with -J: it tunnels directly to the instance.`);
  }
  if (instanceConnect && probe === false) {
    throw new InputError('bad-usage', '--instance-connect cannot be used with --no-probe: it requires a login.');
  }
}
