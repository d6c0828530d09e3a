import { resolveStateTarget, type StateTarget } from '../../sources/terraform/index.ts';
import type { LiveRequest } from './request.ts';

/** A request whose target was a Terraform address, rewritten in terms of the instance's ID. */
export interface TerraformTarget extends Pick<StateTarget, 'annotate' | 'listSecrets'> {
  request: LiveRequest;
}

/** Resolves `target.address` through the Terraform state, and applies the configuration's settings to `request`. */
export async function resolveTerraformTarget(
  request: LiveRequest,
  target: { user?: string; address: string },
  signal?: AbortSignal,
): Promise<TerraformTarget> {
  const { instanceId, access, jump, login, ...rest } = await resolveStateTarget(request, target.address, signal);
  const { credentialEnv, roles = [], ...awsScope } = access;
  return {
    ...rest,
    request: {
      ...request,
      ...awsScope,
      jump,
      target: target.user ? `${target.user}@${instanceId}` : instanceId,
      env: { ...request.env, ...credentialEnv },
      declared: { ...login, roles },
    },
  };
}
