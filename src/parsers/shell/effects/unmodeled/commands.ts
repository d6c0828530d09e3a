import type { UnmodeledScope, UnmodeledWrite } from '../../../../model/unmodeled-writes.ts';
import type { CommandStep } from '../steps.ts';

interface SensitiveCommand extends Pick<UnmodeledWrite, 'area' | 'description' | 'connectionKind'> {
  /** Matches the program name and its arguments, joined by spaces. */
  pattern: RegExp;
}

/** An `account` command applies to the user that it names. */
const SENSITIVE_COMMANDS: SensitiveCommand[] = [
  {
    area: 'account',
    pattern: /^(userdel |deluser( -\S+)* [^-\s]+( -\S+)*$)/,
    description: 'deletes the login account',
  },
  {
    area: 'account',
    pattern:
      /^(usermod|chsh|useradd|adduser) (.* )?(-[a-zA-Z]*s ?|--shell[ =])\S*\/(nologin|false|true|git-shell|rbash)\b/,
    description: 'gives the login account a shell that does not run commands',
    connectionKind: 'session',
  },
  {
    area: 'account',
    pattern: /^(usermod (.* )?(-[a-zA-Z]*e|--expiredate)|chage (.* )?(-E|--expiredate))[ =]?(0|1|[12][\d-]+)( |$)/,
    description: 'sets an expiry date on the login account',
  },
  {
    area: 'account',
    pattern: /^(chage (.* )?(-d|--lastday)[ =]?0|passwd (.* )?(-e|--expire))( |$)/,
    description: 'expires the password of the login account',
    connectionKind: 'session',
  },
  {
    area: 'account',
    pattern: /^usermod (.* )?(-l|--login)[ =]|^usermod (?!(.* )?(-d?m|--move-home))(.* )?(-d|--home)[ =]/,
    description: 'changes the name or home directory of the login account',
  },
  {
    area: 'account',
    pattern: /^(usermod (.* )?(-L|--lock)|passwd (.* )?(-[ld]|--lock|--delete))( |$)/,
    description: 'locks the password of the login account',
    connectionKind: 'password',
  },
  {
    area: 'sshd',
    pattern: /^(apt|apt-get|yum|dnf|zypper|dpkg|rpm) (.* )?(remove|purge|erase|--purge|-[erP]) (.* )?openssh-server/,
    description: 'uninstalls sshd',
  },
  { area: 'sshd', pattern: /^(pkill|killall) (?!.*-(HUP|1|SIGHUP)\b)(.* )?sshd$/, description: 'kills sshd' },
  {
    area: 'sshd',
    pattern: /^systemctl (?!.*--now)mask (.* )?sshd?(\.service)?( |$)/,
    description: 'masks the sshd service',
  },
  {
    area: 'pam',
    pattern: /^(pam-auth-update|authselect (select|enable-feature)|authconfig) (?!.*(mkhomedir|faillock|--test))/,
    description: 'changes the PAM configuration',
  },
];
/** The options of the account tools that take a value. */
const VALUE_OPTION = /^(-[a-zA-Z]*[cgGpsu]|--(shell|expiredate|lastday|login|home|groups|comment|gecos|password))$/;
/** Bounds the input of the patterns. Real account commands are shorter. */
const MAX_LINE_LENGTH = 300;

/** Returns the account that a command such as `usermod` names. */
export function findAccountName({ name, args }: CommandStep): string | undefined {
  const takesValue = (option: string): boolean =>
    name !== 'passwd' && (VALUE_OPTION.test(option) || /^-[a-zA-Z]*[delE]$/.test(option));
  return args.find((arg, index) => !arg.startsWith('-') && !takesValue(args[index - 1] ?? ''));
}

export function listSensitiveCommandWrites(step: CommandStep): UnmodeledWrite[] {
  const line = [step.name, ...step.args].join(' ').slice(0, MAX_LINE_LENGTH);
  return SENSITIVE_COMMANDS.filter(({ pattern }) => pattern.test(line)).map(({ pattern: _, ...write }) => {
    const scope: UnmodeledScope = write.area === 'account' ? { users: [findAccountName(step) ?? 'root'] } : {};
    return { ...write, ...scope };
  });
}
