// The live diagnosis of the CLI and the TUI. It loads its dependencies on first use, after the TUI's first frame.
import type { Prompter } from '../../util/prompt.ts';
import type { EvidenceFiles } from '../pipeline/evidence-files.ts';
import type { Diagnosis } from '../pipeline/index.ts';
import type { DiagnosisHooks, ResolvedDiagnosis } from './index.ts';
import type { LiveRequest } from './request.ts';

export interface LiveDiagnosis extends Diagnosis {
  /** Builds the `ssh` command, or rejects with an `InputError`. The result runs it and returns its exit status. */
  prepareSsh(): Promise<() => Promise<number>>;
}

/** Shared by the whole process, because a password is entered once and then sent by later checks too. */
const typedSecrets: string[] = [];

function recordSecretResponses(ask: Prompter): Prompter {
  return async (question) => {
    const response = await ask(question);
    if (question.isSecret && response !== '') typedSecrets.push(response);
    return response;
  };
}

/** Runs `diagnoseLive`, and keeps the secrets entered at `hooks.ask` out of saved evidence. */
export async function checkLive(
  request: LiveRequest,
  hooks: DiagnosisHooks,
  files: EvidenceFiles = {},
): Promise<LiveDiagnosis & ResolvedDiagnosis> {
  const { diagnoseLive } = await import('./index.ts');
  const ask = hooks.ask && recordSecretResponses(hooks.ask);
  const diagnosis = await diagnoseLive(request, { ...hooks, ask }, { ...files, typed: typedSecrets });
  const prepareSsh: LiveDiagnosis['prepareSsh'] = async () => {
    const [{ buildSshArguments }, { runSsh }] = await Promise.all([
      import('./ssh-arguments.ts'),
      import('./run-ssh.ts'),
    ]);
    const sshArguments = await buildSshArguments(diagnosis.memberRequest ?? request, diagnosis.evidence);
    return () => runSsh(sshArguments, request.env);
  };
  return { ...diagnosis, prepareSsh };
}
