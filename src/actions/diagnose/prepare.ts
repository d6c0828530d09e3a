import type { Evidence } from '../../model/evidence.ts';
import { parseTarget } from '../../model/target.ts';
import { getWorkTimeoutMs } from '../../util/deadline.ts';
import { InputError } from '../../util/input-error.ts';
import type { PipelineInput } from '../pipeline/index.ts';
import type { Secrets } from '../pipeline/mask.ts';
import type { LiveRequest } from './request.ts';

const TERRAFORM_ADDRESS =
  /^(module\.[\w-]+(\[[^\]]*\])?\.)*(data\.)?aws_(instance|spot_instance_request)\.[\w-]+(\[.*\])?$/;

function isTerraformAddress(target: string): boolean {
  return TERRAFORM_ADDRESS.test(parseTarget(target).query.text);
}

interface PreparedRun {
  /** Its `timeoutMs` is the time that remains. */
  resolvedRequest: LiveRequest;
  /** The secrets that are known before any evidence is collected. */
  secrets: Secrets;
  /** Adds the configuration's names, locations and secrets to `evidence`. */
  toPipelineInput(evidence: Evidence): PipelineInput;
}

/**
 * Resolves `request.target` through `request.inventory` if that is set, or through the state and the configuration if
 * it is a Terraform address.
 */
export async function prepareLiveRun(request: LiveRequest, signal?: AbortSignal): Promise<PreparedRun> {
  const { env, timeoutMs, startedAt = Date.now() } = request;
  if (request.variables?.length && (request.inventory?.length || !isTerraformAddress(request.target))) {
    throw new InputError('bad-usage', '--var and --var-file require a Terraform address, such as aws_instance.web.');
  }
  if (request.inventory?.length) {
    const inventoryRequest = (await import('./inventory-target.ts')).resolveInventoryTarget(request);
    return {
      resolvedRequest: { ...inventoryRequest, timeoutMs: getWorkTimeoutMs({ timeoutMs, startedAt }) },
      secrets: { env },
      toPipelineInput: (evidence) => ({ evidence, secrets: { env } }),
    };
  }
  const { user, query } = parseTarget(request.target);
  const terraformTarget = isTerraformAddress(request.target)
    ? await (await import('./terraform-target.ts')).resolveTerraformTarget(
        request,
        { user, address: query.text },
        signal,
      )
    : undefined;
  return {
    resolvedRequest: {
      ...(terraformTarget?.request ?? request),
      timeoutMs: getWorkTimeoutMs({ timeoutMs, startedAt }),
    },
    secrets: { env, sensitive: terraformTarget?.listSecrets() },
    toPipelineInput: (evidence) => ({
      evidence: terraformTarget?.annotate(evidence) ?? evidence,
      secrets: { env, sensitive: terraformTarget?.listSecrets(evidence) },
    }),
  };
}
