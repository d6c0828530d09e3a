import { createManualFix, defineFindings, type FixProposal, type IssueDefinitions } from '../../engine/finding.ts';
import { toHclString } from '../../model/hcl-string.ts';
import type { ScriptFileIssue } from '../../model/scripts.ts';

type IssueWithCode<Code> = Extract<ScriptFileIssue, { code: Code }>;

/** Defects in how a provisioner names and uploads its files. */
export const scriptFileFindings = defineFindings<IssueDefinitions<ScriptFileIssue>>({
  'script-text-as-path': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ argument }) =>
      argument === 'content'
        ? 'content expects file contents, but is given a file name.'
        : `${argument} expects a file name, but is given file contents.`,
    formatMessage: ({ argument, call, path }, tool) =>
      argument === 'content'
        ? `content is the name of a local file, ${path}. The upload succeeds, but writes that name instead of the file's contents.`
        : `${argument} expects a file name, but ${call ? `${call}() returns` : 'is given'} the contents of ${path ?? 'a file'}. ${tool.name} connects, then fails because no file has that name. Pass contents in ${argument === 'source' ? 'content' : 'inline'}.`,
    createFix: createArgumentFix,
  },
  'script-not-executable': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ path }) => `${path} is run without execute permission.`,
    formatMessage: ({ path }, tool) =>
      `The file provisioner writes ${path} ${tool.uploadMode}, and nothing changes the mode before it is run. The host refuses to execute it, even for root.`,
    createFix: ({ path }) => createManualFix('Make it executable first.', `${toHclString(`chmod +x ${path}`)},`),
  },
  'script-empty-item': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ argument }) => `${argument} has an empty item.`,
    formatMessage: ({ argument, position }) =>
      `Item ${position} of ${argument} is empty or null. Terraform rejects the whole list at apply, with "invalid empty string in 'scripts'" or "invalid null string".`,
    createFix: ({ argument }) =>
      createManualFix('Remove the item, or filter out empty items.', `${argument} = compact([…])`),
  },
  'script-source-missing': {
    layer: 'script',
    severity: 'error',
    formatSummary: (issue) =>
      `${issue.path} ${'isUploadedLater' in issue ? 'is run before it is uploaded' : 'does not exist'}.`,
    formatMessage: (issue, tool) => {
      if ('isUploadedLater' in issue) {
        return `This command does not wait for the file provisioner that uploads ${issue.path}. Until that provisioner has run, the shell cannot find the script.`;
      }
      const { argument, path, isOutsideConfiguration, moduleRelativePath } = issue;
      const problem = isOutsideConfiguration
        ? `does not exist on this machine. The provisioner fails unless it exists on the machine that runs the ${tool.run}`
        : 'does not exist, so the provisioner fails';
      const hint = moduleRelativePath
        ? ` Terraform resolves the path from the root module's directory; a file with that name exists in ${moduleRelativePath}.`
        : '';
      return `${argument} refers to ${path}, which ${problem}.${hint}`;
    },
    createFix: createSourceFix,
  },
  'upload-destination-unexpanded': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ destination, prefix }) => `The ${prefix} in ${destination} is not expanded.`,
    formatMessage: ({ destination, prefix, isRejected }) =>
      `Since Terraform 1.1, no shell expands the ${prefix} in ${destination}. ${isRejected ? 'The upload fails with "No such file or directory".' : `The upload appears to succeed, but writes a file literally named ${prefix}.`}`,
    createFix: ({ destination, prefix, argument }) => {
      const relativePath = destination.slice(prefix.length + 1) || '.';
      return createManualFix(
        "Remove the prefix: a relative path is resolved from the user's home directory.",
        argument ? `${argument} = ${toHclString(`./${relativePath}`)}` : formatDestination(relativePath),
      );
    },
  },
  'upload-parent-missing': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ parent }) => `Nothing creates ${parent} before a file is uploaded into it.`,
    formatMessage: ({ destination, parent }) =>
      `The provisioner does not create parent directories, and a stock AMI has no ${parent}. The upload to ${destination} fails, or writes a regular file named ${parent}.`,
    createFix: ({ parent }, tool) =>
      createManualFix(
        `Create the directory in an earlier ${tool.shellProvisioner} provisioner.`,
        `inline = [${toHclString(`mkdir -p '${parent.replaceAll("'", `'\\''`)}'`)}]`,
      ),
  },
  'script-quoted-reference': {
    layer: 'script',
    severity: 'warning',
    formatSummary: ({ reference }) => `content is the text "${reference}", not its value.`,
    formatMessage: ({ reference }) =>
      `content is a reference in quotes, which Terraform does not evaluate. The upload succeeds, but the file contains only the text ${reference}.`,
    createFix: ({ reference }) => createManualFix('Remove the quotes.', `content = ${reference}`),
  },
  'upload-destination-unwritable': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ destination, user }) => `${user} cannot write ${destination}.`,
    formatMessage: ({ destination, user }) =>
      `The provisioner uploads as ${user}, without sudo, and cannot write ${destination} on a stock AMI. The upload fails with "Permission denied".`,
    createFix: ({ destination }, tool) =>
      createManualFix(
        `Upload to /tmp, then move the file with sudo in a ${tool.shellProvisioner} provisioner.`,
        formatDestination(`/tmp/${destination.split('/').findLast(Boolean)}`),
      ),
  },
  'upload-destination-folder': {
    layer: 'script',
    severity: 'error',
    formatSummary: ({ destination }) => `The destination of a file upload, ${destination}, is a directory.`,
    formatMessage: ({ destination, intendedPath, actualPath }, tool) =>
      `${tool.name} does not append the file name to ${destination}. ${actualPath ? `The file is written to ${actualPath}, not to ${intendedPath}.` : 'The upload fails with "Is a directory".'}`,
    createFix: ({ intendedPath }) =>
      createManualFix('Append the file name to the destination.', formatDestination(intendedPath)),
  },
});

function createArgumentFix({ argument, call, path }: IssueWithCode<'script-text-as-path'>): FixProposal {
  if (argument === 'content') return createManualFix('Rename content to source.', `source = ${path}`);
  const expression = `${call ?? 'templatefile'}(${path ?? '…'}${call === 'file' ? '' : ', { … }'})`;
  return argument === 'source'
    ? createManualFix('Rename source to content.', `content = ${expression}`)
    : createManualFix(`Pass the contents to inline instead of ${argument}.`, `inline = [${expression}]`);
}

function createSourceFix(issue: IssueWithCode<'script-source-missing'>): FixProposal {
  if ('isUploadedLater' in issue) {
    return createManualFix('Put the file provisioner first, or make this resource depend on the one that has it.');
  }
  return issue.moduleRelativePath
    ? createManualFix(
        "Make the path relative to the module's directory.",
        `"\${path.module}/${toHclString(issue.path).slice(1)}`,
      )
    : createManualFix(`Create ${issue.path}, or correct ${issue.argument}.`);
}

function formatDestination(path: string): string {
  return `destination = ${toHclString(path)}`;
}
