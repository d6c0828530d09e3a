import type { Missing } from './fact.ts';

/** The IAM action that each tunnel type requires. */
export const TUNNEL_ACTIONS = { eice: 'ec2-instance-connect:OpenTunnel', ssm: 'ssm:StartSession' } as const;
export const SEND_PUBLIC_KEY_ACTION = 'ec2-instance-connect:SendSSHPublicKey';

export const TUNNEL_NAMES = { eice: 'the Instance Connect Endpoint', ssm: 'Session Manager' } as const;

/** Why a tunnel failed before SSH could start. */
export interface TunnelError {
  /**
   * `no-endpoint`: no usable endpoint exists. `credentials`: AWS rejected the signature. `busy`: a service quota.
   * `unreachable`: this machine could not reach the service. `no-answer`: the instance did not respond.
   * `unprepared`: a fact required to open the tunnel is missing.
   */
  kind:
    | 'no-endpoint'
    | 'denied'
    | 'credentials'
    | 'busy'
    | 'rejected'
    | 'unreachable'
    | 'no-answer'
    | 'agent-offline'
    | 'no-cli'
    | 'no-plugin'
    | 'unprepared';
  /** The error text from the service or the command. Untrusted text. */
  detail: string;
}

/** The key that `--instance-connect` generated for one login. */
export interface EphemeralKey {
  fingerprint?: string;
  /** The server's response to the key, or why it was not pushed. */
  outcome: 'accepted' | 'refused' | Missing;
  /** The run specified no key of its own, so a login with this key counts as success. */
  isSufficient?: true;
}
