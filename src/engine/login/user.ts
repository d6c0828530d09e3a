import type { Target } from '../../model/evidence.ts';
import { createMissingFact, type Fact, isMissing, PENDING, type Sourced } from '../../model/fact.ts';
import { findImageUser, type ImageUser } from '../../model/images.ts';
import type { Instance } from '../../model/instance.ts';
import { getSshClient } from '../../model/ssh-client.ts';

export function isImageLoginUser(user: string, image: ImageUser): boolean {
  return user === image.user || (image.alternativeUsers ?? []).includes(user);
}

export function getInstanceDefaultUser(instance: Instance | undefined): Fact<ImageUser> {
  return instance ? findImageUser(instance.image) : createMissingFact('the host is not known to be an EC2 instance');
}

/** Returns the user that the client is certain to use, or `null`. Terraform's default does not depend on the AMI. */
export function getRequestedUser({ user, client, login }: Target): Sourced<string> | null {
  const { defaultUser: clientDefaultUser, displayName } = getSshClient({ client });
  const isDefault = clientDefaultUser !== undefined && !isMissing(login?.user.value);
  return (
    user ?? (isDefault ? { value: clientDefaultUser, origin: { kind: 'client-default', name: displayName } } : null)
  );
}

/** Resolves the login user: the requested user, else the AMI's default user, else a guess. */
export function resolveLoginUser(target: Target, instance?: Instance): Fact<Sourced<string>> {
  const requestedUser = getRequestedUser(target);
  if (requestedUser) return requestedUser;
  if (target.login && isMissing(target.login.user.value)) return target.login.user.value;
  if (!instance && isMissing(target.instanceId) && target.instanceId.pending) return PENDING;
  const image = getInstanceDefaultUser(instance);
  if (!isMissing(image)) return { value: image.user, origin: { kind: 'image-family', name: image.family } };
  if (image.pending) return PENDING;
  // localUser is empty for a uid without a passwd entry.
  return instance || typeof target.instanceId === 'string' || target.localUser === ''
    ? { value: 'ec2-user', origin: { kind: 'image-user-guess' } }
    : { value: target.localUser, origin: { kind: 'local-user-guess' } };
}
