import { hash } from 'node:crypto';
import { createMissingFact, type Fact, isMissing, type Missing } from '../../model/fact.ts';
import { expandHome, resolvePath } from './files.ts';
import type { AnsibleContext, AnsibleHostSettings, AnsibleSetting } from './types.ts';

export interface SshArgumentSettings
  extends Pick<
    AnsibleHostSettings,
    | 'host'
    | 'user'
    | 'port'
    | 'privateKeyFile'
    | 'hasInlinePrivateKey'
    | 'hasPassword'
    | 'hostKeyChecking'
    | 'timeoutSeconds'
    | 'sshArgs'
    | 'sshCommonArgs'
    | 'sshExtraArgs'
  > {
  passwordMechanism: AnsibleSetting<string>;
  controlPath: AnsibleSetting<string> | undefined;
  controlPathDirectory: AnsibleSetting<string>;
}

const KEY_ONLY_OPTIONS = [
  'KbdInteractiveAuthentication=no',
  'PreferredAuthentications=gssapi-with-mic,gssapi-keyex,hostbased,publickey',
  'PasswordAuthentication=no',
];

/** Builds the arguments in the order of `_build_command` in ansible-core 2.20. ssh keeps an option's first value. */
export function buildSshArguments(settings: SshArgumentSettings, context: AnsibleContext): Fact<string[]> {
  const missingSetting: Missing | undefined = Object.values(settings).find(isMissing);
  if (missingSetting) return missingSetting;
  const { host, user, port, privateKeyFile, controlPath, ...known } = settings as {
    [Name in keyof SshArgumentSettings]: Exclude<SshArgumentSettings[Name], Missing>;
  };
  if (known.hasInlinePrivateKey.value)
    return createMissingFact("ansible_private_key is loaded into Ansible's own agent; use ansible_private_key_file");
  const toArguments = (...options: (string | false | undefined)[]): string[] =>
    options.flatMap((option) => (option ? ['-o', option] : []));
  const words = [
    ...known.sshArgs.value,
    ...toArguments(
      !known.hostKeyChecking.value && 'StrictHostKeyChecking=no',
      port && `Port=${port.value}`,
      privateKeyFile && `IdentityFile="${expandHome(privateKeyFile.value, context)}"`,
      ...(known.hasPassword.value ? [] : KEY_ONLY_OPTIONS),
      user && `User="${user.value}"`,
      `ConnectTimeout=${known.timeoutSeconds.value}`,
    ),
    ...known.sshCommonArgs.value,
    ...known.sshExtraArgs.value,
  ];
  const needsControlPath =
    words.some((word) => /controlpersist/i.test(word)) && !words.some((word) => /controlpath/i.test(word));
  const socketName = hash('sha1', `${host.value}-${port?.value ?? 'None'}-${user?.value ?? 'None'}`).slice(0, 10);
  const socketPath = (controlPath?.value ?? `%(directory)s/${socketName}`).replace(/%%|%\(directory\)s/g, (token) =>
    token === '%%' ? '%' : resolvePath(known.controlPathDirectory.value, context),
  );
  return [
    ...words,
    ...toArguments(
      needsControlPath && `ControlPath="${socketPath}"`,
      known.passwordMechanism.value === 'ssh_askpass' && 'NumberOfPasswordPrompts=1',
    ),
    host.value,
  ];
}
