/** An ssh_config setting that makes `ssh` fail although the login itself works. */
export type SettingIssue = ControlPathIssue | ForwardIssue | RemoteCommandIssue | UntestedSetting;

export type ControlPathIssue = { code: 'control-path-unusable'; path: string } & (
  | { reason: 'too-long'; byteCount: number; maxByteCount: number }
  | { reason: 'missing-directory' | 'unwritable-directory'; directory: string }
);

export interface ForwardIssue {
  code: 'port-forward-fails';
  keyword: 'LocalForward' | 'DynamicForward' | 'RemoteForward';
  /** `[address:]port`, or the path of a Unix socket. */
  listener: string;
  /** The code of the failed `bind`, such as `EADDRINUSE`. A server gives none. */
  errorCode?: string;
}

export interface RemoteCommandIssue {
  code: 'remote-command-not-found';
  /** Only the commands' names are kept, since their arguments may contain a secret. */
  missingCommands: string[];
}

interface UntestedSetting {
  code: 'ssh-setting-unheeded';
  keyword: 'RemoteForward' | 'RemoteCommand';
}
