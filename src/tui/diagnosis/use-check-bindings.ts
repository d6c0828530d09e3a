import { existsSync } from 'node:fs';
import { expandHomeDirectory } from '../../actions/paths.ts';
import { openEvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import type { Report } from '../../model/report.ts';
import { InputError } from '../../util/input-error.ts';
import { isYes } from '../../util/prompt.ts';
import { type Binding, bindKey } from '../components/keymap.tsx';
import { useNotice, usePrompt } from '../hooks/app-state.ts';
import { useExitWithError } from '../hooks/use-task.ts';
import type { Checks, DiagnosisProps, Overrides } from './use-checks.ts';

const OVERRIDE_PROMPTS: Record<keyof Overrides, string> = {
  user: 'SSH user:',
  key: 'Path of the private key:',
  source: 'Source IP address, CIDR block or instance ID:',
};

/** Finds the user that a fix names for the target. The user of a jump host cannot be overridden. */
function findSuggestedUser({ findings, targets }: Report): string | undefined {
  return findings.find(({ target, fix }) => fix?.user && target === targets.at(-1)?.id)?.fix?.user;
}

/** Binds the keys that run a check or act on its result. Some need `source` to be a live target. */
export function useCheckBindings({ source }: DiagnosisProps, checks: Checks): Binding[] {
  const exitWithError = useExitWithError();
  const showPrompt = usePrompt();
  const showNotice = useNotice();
  const { result, overrides, isWatching, startCheck, setWatching } = checks;

  async function promptForOverride(name: keyof Overrides): Promise<void> {
    const text = `${OVERRIDE_PROMPTS[name]}\nLeave it empty to restore the initial value.`;
    const response = (await showPrompt({ text, isSecret: false }, { initialInput: overrides[name] }))?.trim();
    if (response === undefined) return;
    startCheck({ ...overrides, [name]: (name === 'key' ? expandHomeDirectory(response) : response) || undefined });
  }

  async function promptAndSaveEvidence(): Promise<void> {
    if (!result) return showNotice('No evidence to save yet.');
    let initialInput = `sshwhy-${result.report.targets.at(-1)?.id.replace(/[^\w.-]/g, '_')}.json`;
    let errorMessage: string | undefined;
    for (;;) {
      const question = { text: 'Save the evidence to file:', isSecret: false };
      const response = (await showPrompt(question, { initialInput, error: errorMessage }))?.trim();
      if (!response) return;
      const path = expandHomeDirectory(response);
      initialInput = response;
      errorMessage = undefined;
      try {
        if (existsSync(path)) {
          await openEvidenceFiles({ save: path });
          const confirmation = await showPrompt({ text: `${path} exists. Overwrite it? (yes/no)`, isSecret: false });
          if (!isYes(confirmation ?? '')) continue;
        }
        await result.save(path);
        return showNotice(`Saved the evidence to ${path}`);
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        errorMessage = error.message;
      }
    }
  }

  const exitOnError = (promise: Promise<void>): void => void promise.catch(exitWithError);
  const bindOverride = (key: string, name: keyof Overrides, hasHint: boolean): Binding =>
    bindKey(key, hasHint && name, `Try another ${name}`, () => exitOnError(promptForOverride(name)));
  const isSnapshot = source.collectedAt !== undefined;
  const isLoginDenied = result?.report.targets.at(-1)?.symptom === 'auth';
  const watchHint = isWatching ? 'stop watching' : result?.report.verdict !== 'ok' && 'watch';
  const isInspectionOffered = result?.report.findings.some(({ inspectCommand }) => inspectCommand) ?? false;
  const liveBindings = [
    bindKey('H', isInspectionOffered && 'inspect host', 'Inspect the host, as root, through Run Command', () =>
      startCheck({ ...overrides, inspectHost: true }),
    ),
    bindKey('r', 'check again', 'Check again', () => startCheck()),
    bindKey('w', watchHint, 'Watch: repeat the check until it passes', () => setWatching(!isWatching)),
    bindOverride('i', 'key', isLoginDenied),
  ];
  const suggestedUser = result && findSuggestedUser(result.report);
  const retryAsSuggestedUser = (): void =>
    suggestedUser
      ? startCheck({ ...overrides, user: suggestedUser })
      : showNotice('No finding names another user. Press u to enter one.');
  return [
    bindKey(
      'l',
      suggestedUser && `try ${suggestedUser}`,
      'Check again as the user that the fix names',
      retryAsSuggestedUser,
    ),
    ...(isSnapshot ? [] : liveBindings),
    bindOverride('u', 'user', isLoginDenied || isSnapshot),
    bindOverride('o', 'source', isSnapshot),
    bindKey('S', false, 'Save the evidence for --snapshot', () => exitOnError(promptAndSaveEvidence())),
  ];
}
