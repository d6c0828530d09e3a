import { posix } from 'node:path';
import type { ScriptIssue } from '../../../../model/scripts.ts';
import { listCommandWords } from '../../index.ts';
import type { ExecutedCommand, MissingScript } from '../execute.ts';
import { canUserDataContain, type ProvisionedHost } from '../provisioned-host.ts';
import { isCommandFailureFatal, isDefinitelyReached } from '../runs.ts';

/** Commands that can create files that are not named in their arguments. */
const FILE_CREATING_COMMAND = /^(tar|unzip|git|rsync|cp|mv|ln|mount|aws|make|ansible.*|python3?)$/;

/**
 * Reports a script that is uploaded after the command that runs it. `isOrdered` means that the upload definitely
 * follows that command.
 */
export function findRunBeforeUpload(
  missingScript: MissingScript,
  history: ExecutedCommand[],
  host: ProvisionedHost,
  isOrdered: boolean,
): ScriptIssue[] {
  const { path, executed } = missingScript;
  const { run, command } = executed;
  const name = posix.basename(path);
  const canCreateFile = ({ command: earlierCommand }: ExecutedCommand): boolean =>
    FILE_CREATING_COMMAND.test(earlierCommand.name ?? '') ||
    (earlierCommand.name !== 'chmod' &&
      listCommandWords(earlierCommand).some(({ partialValue }) => partialValue.includes(name)));
  if (!isDefinitelyReached(command) || command.isFailureHandled || canUserDataContain(host, name)) return [];
  if (history.slice(0, history.indexOf(executed)).some(canCreateFile)) return [];
  const isFatal = isOrdered && host.isNewFromStockImage === true && isCommandFailureFatal(run, command);
  return [{ code: 'script-source-missing', isUploadedLater: true, path, location: command.location, isFatal }];
}
