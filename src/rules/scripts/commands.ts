import { createManualFix, defineFindings, type FixProposal, type IssueDefinitions } from '../../engine/finding.ts';
import type { ScriptCommandIssue } from '../../model/scripts.ts';
import type { ToolTerms } from '../../model/tool-terms.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { formatList } from '../../util/text.ts';

type IssueWithCode<Code> = Extract<ScriptCommandIssue, { code: Code }>;

const SH_INTERPRETER_REASONS: Record<IssueWithCode<'script-bash-syntax'>['chosenBy'], string> = {
  inline: 'runs inline commands with /bin/sh',
  shebang: "The script's shebang specifies sh",
  'no-shebang':
    "The script's first two bytes are not #! (a blank line or a byte order mark disables a shebang), so /bin/sh runs it",
  caller: 'The script is passed to sh, which ignores its shebang',
};

const PROMPT_DESCRIPTIONS: Record<IssueWithCode<'script-waits-for-input'>['promptKind'], string> = {
  apt: 'prompts before it installs additional packages or removes any',
  rpm: 'prompts before it changes any package',
  read: 'waits for a line of input',
  passwd: 'prompts for the new password',
  ufw: 'prompts for confirmation in an SSH session',
  terminal: 'prompts for input when it has a terminal',
  debconf: 'asks a debconf question, which -y does not answer, because DEBIAN_FRONTEND is not set for it',
  shell: 'opens an interactive shell, and the lines after it do not run in that shell',
};

const NONINTERACTIVE_FIXES: Record<IssueWithCode<'script-waits-for-input'>['promptKind'], string> = {
  apt: 'Add -y.',
  rpm: 'Add -y.',
  read: 'Pass the value as an argument or a variable.',
  passwd: 'Pipe USER:PASSWORD into chpasswd.',
  ufw: 'Put --force after ufw.',
  terminal: 'Use a non-interactive form of the command.',
  debconf: 'Set the variable after sudo: sudo DEBIAN_FRONTEND=noninteractive apt-get install -y …',
  shell: 'Remove this line, and put sudo before each command that needs it.',
};

/** Defects in the commands that a provisioner runs. */
export const scriptCommandFindings = defineFindings<IssueDefinitions<ScriptCommandIssue>>({
  'script-terraform-reference': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ file, references }, tool) => `${tool.name} does not interpolate ${references[0]} in ${file}.`,
    formatMessage: ({ file, references, consequence }, tool) =>
      `${tool.name} leaves ${formatList(references)} in ${file} as written${consequence ? `: ${consequence}` : ', so the shell reports "bad substitution"'}. It interpolates values only in templates.`,
    createFix: createTemplateFix,
  },
  'script-syntax-error': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ file, construct }) => `There is ${construct} in ${file}.`,
    formatMessage: ({ file, construct, consequence }) => `There is ${construct} in ${file}: ${consequence}.`,
    createFix: ({ manualFix }) => createManualFix(manualFix),
  },
  'script-needs-root': {
    layer: 'script',
    severity: 'error',
    formatSummary: (issue) =>
      issue.missingItem === 'sudoers-rule'
        ? `A provisioner runs sudo as ${issue.user}, who has no passwordless sudo rule.`
        : `${issue.user} cannot ${issue.isRedirect ? 'write' : 'run'} ${issue.label} without sudo.`,
    formatMessage: (issue, tool) => {
      if (issue.missingItem === 'sudoers-rule') {
        return `${issue.user} is created without a NOPASSWD sudoers rule, so sudo fails, or waits for a password that ${tool.name} never sends.`;
      }
      const { label, user, isRedirect } = issue;
      return isRedirect
        ? `The shell opens ${label} as ${user}, even if the command before the > uses sudo, and only root can write there. It fails with "Permission denied".`
        : `${label} requires root, but the provisioner runs it as ${user} without sudo, so it fails.`;
    },
    createFix: createSudoFix,
  },
  'script-background-job-ends': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ program }) => `Background job ${program} may be terminated when the provisioner exits.`,
    formatMessage: ({ program, ignoresHangUp }, tool) =>
      `When the script exits, its terminal closes and ${program} receives SIGHUP${ignoresHangUp ? '. Here the script exits immediately, often before the job has started to ignore the signal' : ', which terminates most programs'}. The ${tool.run} still succeeds.`,
    createFix: () =>
      createManualFix(
        'Run it as a systemd service, or start it with nohup and sleep before the script exits.',
        '"nohup COMMAND >out.log 2>&1 &",\n"sleep 2",',
      ),
  },
  'script-unquoted-value': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ expression }) => `${expression} is interpolated into a command without quoting.`,
    formatMessage: ({ expression, hazard, isKnown }, tool) =>
      `${tool.name} interpolates ${expression} before the shell parses the command. The value ${isKnown ? 'contains' : 'is a secret that may contain'} ${hazard}, which the shell treats as syntax, so the command does not receive the value unchanged.`,
    createFix: ({ expression }) =>
      createManualFix('Write the value like this, outside any other quotes.', quoteExpression(expression)),
  },
  'script-bash-syntax': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ constructs }) => `A script run by /bin/sh uses bash's ${constructs[0]}.`,
    formatMessage: ({ constructs, consequence, isDefinitelyDash, chosenBy }, tool) =>
      `${chosenBy === 'inline' ? `${tool.name} ` : ''}${SH_INTERPRETER_REASONS[chosenBy]}. ${isDefinitelyDash ? 'On this host that is dash' : "The host's OS is unknown, but on Debian and Ubuntu that is dash"}, which does not support bash's ${formatList(constructs)}: ${consequence}.`,
    createFix: createBashFix,
  },
  'script-alias-ignored': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ name }) => `The alias ${name} is not expanded where it is used.`,
    formatMessage: ({ name, blocker }) =>
      `${name} is an alias, but ${blocker}. The shell looks for a command named ${name} instead.`,
    createFix: ({ name }) =>
      createManualFix(`Replace ${name} with the full command, or define a function in this script.`),
  },
  'script-sudo-drops-variable': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ variable, script }) => `sudo does not pass ${variable} to ${script}.`,
    formatMessage: ({ variable, script }) =>
      `${variable} is exported and ${script} reads it, but sudo starts the script with a clean environment, so it is unset there.`,
    createFix: ({ variable }) => createManualFix(`Preserve the variable: sudo --preserve-env=${variable} …`),
  },
  'script-crlf': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ file }) => `There are Windows line endings in ${file}.`,
    formatMessage: ({ file, consequence }, tool) =>
      `${tool.name} uploads ${file} byte for byte, with its CRLF line endings: ${consequence}.`,
    createFix: ({ location }) =>
      createManualFix(`Save ${location.file} with LF line endings, and keep them with eol=lf in .gitattributes.`),
  },
  'script-encoding': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ file, form }) => `${file} is saved with ${form}.`,
    formatMessage: ({ file, form, consequence }, tool) =>
      `${tool.name} uploads ${file} byte for byte, with ${form}: ${consequence}.`,
    createFix: ({ location }) =>
      createManualFix(`Save ${location.file} as UTF-8 without a byte order mark, and with LF line endings.`),
  },
  'script-failure-hidden': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ script }, tool) => `The ${tool.run} succeeds even when ${script} fails.`,
    formatMessage: ({ script, lastCommand }, tool) =>
      `${script} is written to exit on its first error, but ${tool.name} sees only the exit status of the last command, ${lastCommand}. The ${tool.run} reports success although the host is only partly provisioned.`,
    createFix: () =>
      createManualFix(
        'Stop at the first failure: begin the commands with set -e, and keep the script out of a pipeline.',
        '"set -e",',
      ),
  },
  'script-races-cloud-init': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ manager }) => `${manager} may run while cloud-init is still installing packages.`,
    formatMessage: ({ manager, userData, isInstalledByUserData }) =>
      `sshd accepts connections before cloud-init has installed the packages in the user data (${formatSourceLocation(userData)}), and the provisioner does not wait. ${isInstalledByUserData ? `${manager} is one of those packages and may not be installed yet` : `Either this ${manager} or cloud-init's may fail to acquire the package lock`}.`,
    createFix: () =>
      createManualFix('Run cloud-init status --wait first.', '"cloud-init status --wait >/dev/null || [ $? -eq 2 ]",'),
  },
  'script-wrong-package-manager': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ program, family }) => `A provisioner runs ${program} on ${family}.`,
    formatMessage: ({ program, family, expectedManager }) =>
      `The AMI is ${family}, which has ${expectedManager} but not ${program}. The command is not found.`,
    createFix: ({ expectedManager, family }) =>
      createManualFix(`Use ${expectedManager}, with the package names of ${family}.`),
  },
  'script-waits-for-input': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ label, aborts }) =>
      `${label} ${aborts ? 'aborts at its confirmation prompt' : 'waits indefinitely for input'}.`,
    formatMessage: ({ label, promptKind, aborts }, tool) =>
      `${label} ${PROMPT_DESCRIPTIONS[promptKind]}. ${tool.name} ${aborts ? 'sends no input, so the command aborts' : `allocates a terminal but sends no input, and no timeout applies, so the ${tool.run} hangs`}.`,
    createFix: ({ replacement, promptKind }) => createManualFix(replacement ?? NONINTERACTIVE_FIXES[promptKind]),
  },
  'script-reboots': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ isFromUserData }) =>
      isFromUserData
        ? 'The user data reboots the host while a provisioner may be connected.'
        : 'A provisioner reboots the host that it is connected to.',
    formatMessage: ({ hasLaterSteps, isFromUserData }, tool) => {
      const timing = hasLaterSteps
        ? ' before the commands after it have run'
        : ', often before the script has reported its exit status';
      const cause = isFromUserData
        ? "sshd accepts connections before the user data has finished, and its reboot can drop this provisioner's connection"
        : `The reboot drops the connection${timing}`;
      return `${cause}. ${tool.name} does not reconnect: it fails with "${tool.disconnectError}".`;
    },
    createFix: ({ isFromUserData }, { disconnectArgument }) =>
      isFromUserData
        ? createManualFix(
            'Remove the reboot from the user data, and end the last provisioner with `sudo shutdown -r +1`.',
          )
        : createManualFix(
            disconnectArgument
              ? `End the provisioner with the reboot, and set ${disconnectArgument} = true in it.`
              : 'Schedule the reboot as the last command, and run the remaining commands from a later resource, after the host has restarted.',
            '"sudo shutdown -r +1",',
          ),
  },
});

/**
 * Returns a Terraform interpolation of `expression` in shell single quotes, where only a single quote needs escaping.
 */
function quoteExpression(expression: string): string {
  return `'\${replace(${expression}, "'", "'\\\\''")}'`;
}

function createTemplateFix(
  { references, delivery, path, file }: IssueWithCode<'script-terraform-reference'>,
  { environmentArgument }: ToolTerms,
): FixProposal {
  if (environmentArgument)
    return createManualFix(`Pass the values in ${environmentArgument}, and read them as shell variables.`);
  const expressions = references
    .map((reference) => reference.replace(/^\$\{|\}$/g, ''))
    .filter((text) => /^[\w.-]+$/.test(text));
  const toVariableName = (expression: string): string => expression.replace(/^(var|local)\./, '').replace(/\W/g, '_');
  const values = expressions.map((expression) => `  ${toVariableName(expression)} = "${quoteExpression(expression)}"`);
  const call = [`templatefile(${path || 'PATH'}, {`, ...values, '})'].join('\n');
  const name = toVariableName(expressions[0] ?? 'name');
  return createManualFix(
    `Render ${file} as a template. The values below are already shell-quoted: write \${${name}} in the template, outside any quotes, and $\${…} for the shell's own \${…}.`,
    delivery === 'script' || delivery === 'inline' ? `inline = [${call}]` : `content = ${call}`,
  );
}

function createBashFix({ chosenBy }: IssueWithCode<'script-bash-syntax'>, { shebangArgument }: ToolTerms): FixProposal {
  if (chosenBy === 'inline' && shebangArgument) return createManualFix(`Set ${shebangArgument} = "/bin/bash -e".`);
  if (chosenBy === 'inline') return createManualFix('Make "#!/bin/bash" the first item of inline.', '"#!/bin/bash",');
  return createManualFix(
    chosenBy === 'caller' ? 'Run the script with bash.' : 'Make #!/bin/bash the very first line of the script.',
  );
}

function createSudoFix(issue: IssueWithCode<'script-needs-root'>): FixProposal {
  if (issue.missingItem === 'sudoers-rule') {
    return createManualFix(
      `If ${issue.user} should have passwordless sudo, add the rule ALL=(ALL) NOPASSWD:ALL, under sudo: in users or in /etc/sudoers.d.`,
    );
  }
  const { isRedirect, label } = issue;
  return createManualFix(
    isRedirect ? `Pipe the text into sudo tee ${label}; tee -a appends.` : `Put sudo before ${label}.`,
  );
}
