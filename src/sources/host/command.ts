import { readFileSync } from 'node:fs';
import { quote } from 'shlex';
import type { InspectionRequest } from '../../model/host.ts';
import { InputError } from '../../util/input-error.ts';

const MAX_FINGERPRINT_COUNT = 30;
/** Excludes the comma, which separates the fields of `sshd -C`, and control characters. */
const USER_NAME = /^[\w.@$][\w.@$\\ -]{0,255}$/;

/** Builds the POSIX shell command that runs the inspection script for `request`. It must run as root. */
export function buildInspectionCommand({ user, port, source = '', fingerprints }: InspectionRequest): string {
  if (!USER_NAME.test(user))
    throw new InputError('bad-usage', `Cannot inspect the host: ${JSON.stringify(user)} is not a valid user name.`);
  // The build copies the script beside the bundle.
  const script = readFileSync(new URL('inspect.sh', import.meta.url), 'utf8').replaceAll('\r', '');
  const args = [user, `${port}`, source, ...fingerprints.slice(0, MAX_FINGERPRINT_COUNT)];
  return `sh -s -- ${args.map((value) => quote(value)).join(' ')} <<'SSHWHY_SCRIPT'\n${script}SSHWHY_SCRIPT\n`;
}
