import type { ScriptIssue } from '../../../../model/scripts.ts';
import { type CommandStep, hasRedirectedInput, listCommandSteps } from '../../effects/steps.ts';
import type { ShellCommand } from '../../index.ts';
import type { HostState } from '../execute.ts';
import { canUserDataContain, type ProvisionedHost } from '../provisioned-host.ts';
import type { ScriptRun } from '../runs.ts';
import { hasStdinSource } from './prompts.ts';

/** Packages that ask a high-priority debconf question, or that depend on one that does. */
const PROMPTING_PACKAGES =
  /^(iptables-persistent|postfix|krb5-(config|kdc|admin-server)|wireshark|tshark|slapd|nslcd|lib(nss|pam)-ldapd?|phpmyadmin|kexec-tools|macchanger|mysql-(server-5\.\d|community-server)|oracle-java\d+-installer)$/;
/** The Ubuntu build of this package asks for acceptance of a license. */
const UBUNTU_PROMPTING_PACKAGE = 'ttf-mscorefonts-installer';
const FRONTEND_VARIABLE = /DEBIAN_(FRONTEND|PRIORITY)/;
/** Matches preseeded answers, and the settings that select a frontend for later commands. */
const PERSISTENT_SETTING = /debconf|\/etc\/environment|env_keep|\/etc\/profile|\.(bashrc|profile)\b/;
const PERSISTENT_SETTING_WORDS = ['debconf', 'DEBIAN_FRONTEND'];

function findPromptingPackage(
  { name, args, operands, command }: CommandStep,
  { family }: ProvisionedHost,
): string | undefined {
  if (!/^apt(-get)?$/.test(name) || !operands.includes('install') || hasRedirectedInput(command)) return undefined;
  const installsRecommends = !args.some((arg) => /no-install-recommends|Install-Recommends/i.test(arg));
  return operands.find((operand) => {
    // krb5-user only recommends krb5-config.
    if (operand === 'krb5-user') return installsRecommends;
    // mailutils recommends default-mta: postfix on Ubuntu, but on Debian exim4, which has no high-priority question.
    if (operand === 'mailutils') return installsRecommends && family === 'Ubuntu';
    return PROMPTING_PACKAGES.test(operand) || (operand === UBUNTU_PROMPTING_PACKAGE && family === 'Ubuntu');
  });
}

/** Checks whether the frontend variable may be set for `command`. sudo removes it unless told to preserve it. */
function mayInheritFrontend(run: ScriptRun, command: ShellCommand): boolean {
  for (const { name, options } of command.wrappers.toReversed()) {
    if (options.some(({ text, value }) => value === undefined || FRONTEND_VARIABLE.test(text))) return true;
    const preservesEnvironment = options.some(({ text }) => /^(-[a-zA-Z]*E|--preserve-env$)/.test(text));
    if (name === 'sudo' && !preservesEnvironment)
      return command.parent !== undefined && FRONTEND_VARIABLE.test(command.source.text);
  }
  if (FRONTEND_VARIABLE.test(run.script.source.text)) return true;
  return run.call !== undefined && mayInheritFrontend(run.call.run, run.call.command);
}

/** Finds the first package installation in `run` that opens a debconf dialog on the terminal. `-y` does not answer it. */
export function findDebconfPrompt(run: ScriptRun, host: ProvisionedHost, { history }: HostState): ScriptIssue[] {
  const step = listCommandSteps(run.script).find(
    (candidate) => findPromptingPackage(candidate, host) && !mayInheritFrontend(run, candidate.command),
  );
  if (!step || hasStdinSource(run) || host.packageManagers?.includes('apt') === false) return [];
  const scripts = new Set(history.map((executed) => executed.run.script));
  const mayBeConfigured =
    scripts.values().some(({ source }) => PERSISTENT_SETTING.test(source.text)) ||
    PERSISTENT_SETTING_WORDS.some((word) => canUserDataContain(host, word));
  if (mayBeConfigured) return [];
  const label = `${step.name} install ${findPromptingPackage(step, host)}`;
  const { location } = step.command;
  return [{ code: 'script-waits-for-input', label, promptKind: 'debconf', location, isFatal: false }];
}
