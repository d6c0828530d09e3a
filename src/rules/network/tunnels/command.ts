import { buildSshCommand, getKeyFilePath } from '../../../engine/login/commands.ts';
import { isKeyUnusable, matchKey } from '../../../engine/login/key.ts';
import { resolveLoginUser } from '../../../engine/login/user.ts';
import type { InstanceContext } from '../../../engine/rule-context.ts';
import type { SshHop } from '../../../model/evidence.ts';
import { getKnownValue } from '../../../model/fact.ts';

/** Returns the path of the key that matches the instance's key pair, or else of the key that the user specified. */
export function findIdentityFile({ target, instance }: InstanceContext): string | undefined {
  const match = matchKey(target.keys, instance);
  const explicitKey = getKnownValue(target.keys)?.find((key) => key.origin === 'identity' && !isKeyUnusable(key));
  return getKeyFilePath(match.kind === 'match' ? match.key : explicitKey);
}

/**
 * Builds the ssh command for an alternative path to the instance: to host `name`, with `options` or through `jumpHosts`.
 */
export function buildAlternativeSshCommand(
  context: InstanceContext,
  name: string,
  options: string[] = [],
  jumpHosts?: SshHop[],
): string {
  const target = {
    ...context.target,
    jumpHosts,
    sshAlias: undefined,
    host: { value: name, origin: { kind: 'alternative-path' } as const },
  };
  return buildSshCommand(
    target,
    getKnownValue(resolveLoginUser(target, context.instance))?.value ?? 'USER',
    findIdentityFile(context),
    options,
  );
}
