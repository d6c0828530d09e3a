import {
  createDocumentError,
  type DocumentKind,
  MAX_DOCUMENT_BYTES,
  MAX_DOCUMENT_SIZE_LABEL,
} from '../../../util/document.ts';
import type { Environment } from '../../../util/environment.ts';
import { runSubprocess } from '../../../util/subprocess.ts';
import { formatDuration } from '../../../util/text.ts';

/** Loading the AWS provider's schema takes seconds, and far longer on a busy CI runner. */
const COMMAND_TIMEOUT_MS = 120_000;
/** Long enough for the one-line title of a Terraform error. */
const MAX_TITLE_LENGTH = 200;

export interface TerraformRunOptions {
  /** The root module's directory. */
  dir: string;
  env: Environment;
  signal?: AbortSignal;
  timeoutMs?: number;
}

interface TerraformCommand {
  kind: DocumentKind;
  args: string[];
  shouldPreferTofu: boolean;
  /** The sentence appended to each error message. */
  errorHint: string;
}

/** Returns only the title of the error in `stderr`, because its detail can quote secret values. */
function extractErrorTitle(stderr: string): string {
  const title = /Error: (.+)/.exec(stderr)?.[1] ?? stderr.trim().split('\n')[0];
  return title?.slice(0, MAX_TITLE_LENGTH).replace(/[.\s]+$/, '') || 'it printed no error message';
}

/** Runs `request` with `terraform` or `tofu`, and returns the stdout of the first that succeeds. */
export async function runTerraform(request: TerraformCommand, runOptions: TerraformRunOptions): Promise<Buffer> {
  const { dir: cwd, signal, timeoutMs = COMMAND_TIMEOUT_MS } = runOptions;
  // The version check is a request to HashiCorp, and extra arguments could change the output.
  const env = { ...runOptions.env, CHECKPOINT_DISABLE: '1', TF_CLI_ARGS: '-no-color', TF_LOG: '', TF_INPUT: '0' };
  // The backend's credentials may come from a command that prompts for an MFA code.
  const options = { cwd, env, signal, timeoutMs, maxBytes: MAX_DOCUMENT_BYTES, canPrompt: true };
  let failure: string | undefined;
  for (const program of request.shouldPreferTofu ? ['tofu', 'terraform'] : ['terraform', 'tofu']) {
    const command = `"${program} ${request.args.slice(0, 2).join(' ')}"`;
    const { status, stdout, stderr } = await runSubprocess(program, request.args, options);
    if (status === 0) return stdout;
    if (signal?.reason?.name === 'TimeoutError') {
      throw createDocumentError(request.kind, `${command} did not finish within --timeout. ${request.errorHint}`);
    }
    signal?.throwIfAborted();
    if (status === 'too-long')
      throw createDocumentError(
        request.kind,
        `The output of ${command} exceeds the limit of ${MAX_DOCUMENT_SIZE_LABEL}.`,
      );
    if (status === 'timeout')
      throw createDocumentError(
        request.kind,
        `${command} timed out after ${formatDuration(timeoutMs)}. ${request.errorHint}`,
      );
    if (status !== 'absent') failure ??= `${command} failed in ${cwd}: ${extractErrorTitle(stderr)}.`;
  }
  const cause = failure ?? `Reading this ${request.kind} requires terraform or tofu, but neither is on PATH.`;
  throw createDocumentError(request.kind, `${cause} ${request.errorHint}`);
}
