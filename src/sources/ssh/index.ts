export type { EphemeralKeySource } from './auth/login.ts';
export {
  type ClientRequest,
  type ClientSettings,
  type DeclaredJump,
  type DeclaredLogin,
  resolveClientSettings,
} from './client.ts';
export { parseSshOptions, type SshOption } from './config/command-options.ts';
export { SshConfigTimeoutError } from './config/effective-config.ts';
export { expandTilde, resolveHomeDirectory } from './config/home.ts';
export { DEFAULT_PORT, getTargetOverrides } from './config/overrides.ts';
export { isShellSafeHost, parseHop, parseJumps } from './config/validation.ts';
export { CLOUD_INIT_FUNCTION, parseCloudInitOutput } from './exec/cloud-init.ts';
export { type KeyRing, loadKeys } from './keys/index.ts';
export { DenialTracker, getDenialTracker, isIgnoredByFail2ban } from './lockout/denials.ts';
export { findIgnoredProxy, inspectOtherClient } from './other-client.ts';
export type { AfterLogin, JumpTransportFactory, LoginPlan } from './probe.ts';
export { escapeForAnyShell, parseScriptValues, type RemoteResult, type RemoteRunner } from './remote-command.ts';
export { StagedAttempt } from './staged-attempt.ts';
export type { Transport } from './transport/direct.ts';
export { findLocalRoute, findSourceAddress } from './transport/local-route.ts';
export { failTunnel } from './tunnels/errors.ts';
export { buildPolicyWithTunnels, OPT_IN_TAG, type PolicyOptions } from './tunnels/policy.ts';

// These modules are slow to load, so callers import them on first use.
export const importProbe = (): Promise<typeof import('./probe.ts')> => import('./probe.ts');
export const importSessionSettings = (): Promise<typeof import('./session-settings/index.ts')> =>
  import('./session-settings/index.ts');
export const importAnsibleChecks = (): Promise<typeof import('./exec/ansible-requirements.ts')> =>
  import('./exec/ansible-requirements.ts');
export const importHostKeyPin = (): Promise<typeof import('./handshake/host-key/pin.ts')> =>
  import('./handshake/host-key/pin.ts');
export const importSsmTunnel = (): Promise<typeof import('./tunnels/ssm.ts')> => import('./tunnels/ssm.ts');
export const importEiceTunnel = (): Promise<typeof import('./tunnels/eice.ts')> => import('./tunnels/eice.ts');
export const importTemporaryIdentity = (): Promise<typeof import('./keys/temporary-identity.ts')> =>
  import('./keys/temporary-identity.ts');
export const importEphemeralKey = (): Promise<typeof import('./tunnels/ephemeral-key.ts')> =>
  import('./tunnels/ephemeral-key.ts');
