import type { ShellOptions } from './script.ts';

export const DEFAULT_SHELL_OPTIONS: ShellOptions = { errexit: false, pipefail: false };

/** Returns the options in effect after `set` or a shell receives `args`, starting from `currentOptions`. */
export function applyShellFlags(currentOptions: ShellOptions, args: string[]): ShellOptions {
  const options = { ...currentOptions };
  for (let index = 0; index < args.length; index++) {
    const flags = args[index] ?? '';
    if (flags === '--' || !/^[-+]/.test(flags)) break;
    if (flags.startsWith('--')) continue;
    const isEnabled = flags.startsWith('-');
    if (flags.includes('e')) options.errexit = isEnabled;
    const longOption = flags.includes('o') ? args[++index] : undefined;
    if (longOption === 'errexit' || longOption === 'pipefail') options[longOption] = isEnabled;
  }
  return options;
}
