/** A provisioner test case for an Ubuntu host. */
export interface ScriptCase {
  name: string;
  /** The HCL of the provisioner blocks. */
  provisioners: string;
  /** The severity and code of each finding. `terraform apply` fails if and only if one is an error. */
  expectedFindings: string[];
  files?: Record<string, string | Buffer>;
}

export const buildInlineProvisioner = (...commands: string[]) =>
  `provisioner "remote-exec" {\n inline = ${JSON.stringify(commands)}\n}\n`;
export const buildScriptProvisioner = (path: string) => `provisioner "remote-exec" {\n script = "${path}"\n}\n`;
export const buildFileProvisioner = (source: string, destination = source) =>
  `provisioner "file" {\n source = "${source}"\n destination = "${destination}"\n}\n`;

const PLAIN_SCRIPT = { 'a.sh': '#!/bin/bash\necho done\n' };
const BASH_SCRIPT = { 'a.sh': '#!/bin/bash\nnames=(a b)\n' };
const STRICT_SCRIPT = { 'a.sh': '#!/bin/bash\nset -eu\necho "$SITE"\n' };
const TERRAFORM_REFERENCE = 'echo "${var.site}"\necho done\n';
const CRLF_SCRIPT = { 'a.sh': '#!/bin/bash\r\necho done\r\n' };
const UTF_16_SCRIPT = { 'a.sh': Buffer.from(`\uFEFF${PLAIN_SCRIPT['a.sh']}`, 'utf16le') };
const buildUploadAndRun = (...commands: string[]) => buildFileProvisioner('a.sh') + buildInlineProvisioner(...commands);

export const SCRIPT_CASES: ScriptCase[] = [
  {
    name: 'accepts a failing command that is not the last',
    provisioners: buildInlineProvisioner('false', 'echo done'),
    expectedFindings: [],
  },
  {
    name: 'reports a here-string under sh',
    provisioners: buildInlineProvisioner('cat <<< x', 'true'),
    expectedFindings: ['error script-bash-syntax'],
  },
  {
    name: 'accepts a here-string under bash',
    provisioners: buildInlineProvisioner('#!/bin/bash', 'cat <<< x'),
    expectedFindings: [],
  },
  {
    name: 'warns about source when its failure is ignored',
    provisioners: buildInlineProvisioner('source /etc/profile', 'true'),
    expectedFindings: ['warning script-bash-syntax'],
  },
  {
    name: 'reports source under set -e',
    provisioners: buildInlineProvisioner('set -e', 'source /etc/profile', 'true'),
    expectedFindings: ['error script-bash-syntax'],
  },
  {
    name: 'reports source in the last && list',
    provisioners: buildInlineProvisioner('source /etc/profile && true'),
    expectedFindings: ['error script-bash-syntax'],
  },
  {
    name: 'reports a bash script run with sh',
    provisioners: buildUploadAndRun('sh a.sh'),
    expectedFindings: ['error script-bash-syntax'],
    files: BASH_SCRIPT,
  },
  {
    name: 'warns about a bash script run with sh when its failure is ignored',
    provisioners: buildUploadAndRun('sh a.sh', 'true'),
    expectedFindings: ['warning script-bash-syntax'],
    files: BASH_SCRIPT,
  },
  {
    name: 'reports a bash script sourced by sh',
    provisioners: buildUploadAndRun('. ./a.sh', 'true'),
    expectedFindings: ['error script-bash-syntax'],
    files: BASH_SCRIPT,
  },
  {
    name: 'accepts a bash script run with bash',
    provisioners: buildUploadAndRun('bash ~/a.sh'),
    expectedFindings: [],
    files: BASH_SCRIPT,
  },
  {
    name: 'reports a Terraform reference under set -e',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['error script-terraform-reference'],
    files: { 'a.sh': `#!/bin/bash\nset -e\n${TERRAFORM_REFERENCE}` },
  },
  {
    name: 'warns about a Terraform reference that bash skips',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['warning script-terraform-reference'],
    files: { 'a.sh': `#!/bin/bash\n${TERRAFORM_REFERENCE}` },
  },
  {
    name: 'reports a Terraform reference under dash',
    provisioners: buildUploadAndRun('sh a.sh'),
    expectedFindings: ['error script-terraform-reference'],
    files: { 'a.sh': TERRAFORM_REFERENCE },
  },
  {
    name: 'accepts a Terraform reference that sed replaces',
    provisioners: buildUploadAndRun("sed -i 's/.{var.site}/x/' a.sh", 'sh a.sh'),
    expectedFindings: [],
    files: { 'a.sh': TERRAFORM_REFERENCE },
  },
  {
    name: 'reports a Terraform reference in an uploaded directory',
    provisioners: buildFileProvisioner('d', '.') + buildInlineProvisioner('cd d', 'sh a.sh'),
    expectedFindings: ['error script-terraform-reference'],
    files: { 'd/a.sh': TERRAFORM_REFERENCE },
  },
  {
    name: 'reports an unclosed if statement',
    provisioners: buildInlineProvisioner('if true; then', 'true'),
    expectedFindings: ['error script-syntax-error'],
  },
  {
    name: 'reports an unclosed quote',
    provisioners: buildInlineProvisioner('echo "a', 'true'),
    expectedFindings: ['error script-syntax-error'],
  },
  {
    name: 'accepts invalid syntax after exit',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: [],
    files: { 'a.sh': '#!/bin/sh\nexit 0\n) "\n' },
  },
  {
    name: 'warns about an indented here-document delimiter',
    provisioners: buildInlineProvisioner('cat <<END', ' END', 'false'),
    expectedFindings: ['warning script-syntax-error'],
  },
  {
    name: 'reports two arguments in a shebang',
    provisioners: buildInlineProvisioner('#!/bin/bash -euo pipefail', 'true'),
    expectedFindings: ['error script-syntax-error'],
  },
  {
    name: 'accepts one argument in a shebang',
    provisioners: buildInlineProvisioner('#!/bin/bash -eu', 'true'),
    expectedFindings: [],
  },
  {
    name: 'accepts shebang arguments that env -S splits',
    provisioners: buildInlineProvisioner('#!/usr/bin/env -S bash -e', 'true'),
    expectedFindings: [],
  },
  {
    name: 'warns about a template escape in a plain script',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['warning script-terraform-reference'],
    files: { 'a.sh': 'echo $${HOME}\n' },
  },
  {
    name: 'warns about a variable in an unrendered template',
    provisioners: buildScriptProvisioner('a.tftpl'),
    expectedFindings: ['warning script-terraform-reference'],
    files: { 'a.tftpl': 'echo ${site}\n' },
  },
  {
    name: 'accepts a variable that the script defines',
    provisioners: buildScriptProvisioner('a.tftpl'),
    expectedFindings: [],
    files: { 'a.tftpl': 'for site in a; do echo ${site} ${HOME}; done\n' },
  },
  {
    name: 'reports apt-get without sudo',
    provisioners: buildInlineProvisioner('apt-get install -y jq'),
    expectedFindings: ['error script-needs-root'],
  },
  {
    name: 'reports a redirection into /etc',
    provisioners: buildInlineProvisioner('echo a >/etc/a'),
    expectedFindings: ['error script-needs-root'],
  },
  {
    name: 'accepts a failing redirection before || true',
    provisioners: buildInlineProvisioner('echo a >/etc/a || true'),
    expectedFindings: [],
  },
  {
    name: 'warns about a background job at the end',
    provisioners: buildInlineProvisioner('ping -c 9 localhost &'),
    expectedFindings: ['warning script-background-job-ends'],
  },
  {
    name: 'accepts a background job followed by wait',
    provisioners: buildInlineProvisioner('id &', 'wait'),
    expectedFindings: [],
  },
  {
    name: 'accepts a nohup job followed by sleep',
    provisioners: buildInlineProvisioner('nohup id >log &', 'sleep 1'),
    expectedFindings: [],
  },
  {
    name: 'warns about a file name in content',
    provisioners: 'provisioner "file" {\n content = "a.sh"\n destination = "b.sh"\n}\n',
    expectedFindings: ['warning script-text-as-path'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports an upload to /mnt',
    provisioners: buildFileProvisioner('a.sh', '/mnt/a.sh'),
    expectedFindings: ['error upload-destination-unwritable'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports CRLF in a shebang',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['error script-crlf'],
    files: CRLF_SCRIPT,
  },
  {
    name: 'reports CRLF after set',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['error script-crlf'],
    files: { 'a.sh': 'set -e\r\necho done\r\n' },
  },
  {
    name: 'reports CRLF after exit',
    provisioners: buildUploadAndRun('bash a.sh'),
    expectedFindings: ['error script-crlf'],
    files: { 'a.sh': 'exit 0\r\n' },
  },
  {
    name: 'warns about CRLF that only changes the output',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['warning script-crlf'],
    files: { 'a.sh': 'echo done\r\n' },
  },
  {
    name: 'reports a byte order mark before a required shebang',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['error script-encoding'],
    files: { 'a.sh': `\uFEFF${BASH_SCRIPT['a.sh']}` },
  },
  {
    name: 'warns about a byte order mark when its failure is ignored',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['warning script-encoding'],
    files: { 'a.sh': `\uFEFF${PLAIN_SCRIPT['a.sh']}` },
  },
  {
    name: 'reports a byte order mark before the only command',
    provisioners: buildUploadAndRun('bash a.sh'),
    expectedFindings: ['error script-encoding'],
    files: { 'a.sh': '\uFEFFtrue\n' },
  },
  {
    name: 'accepts a byte order mark that sed removes',
    provisioners: buildUploadAndRun("sed -i '1s/^[^#]*//' a.sh", 'bash a.sh'),
    expectedFindings: [],
    files: { 'a.sh': `\uFEFF${BASH_SCRIPT['a.sh']}` },
  },
  {
    name: 'warns about CR line endings',
    provisioners: buildUploadAndRun('bash a.sh'),
    expectedFindings: ['warning script-encoding'],
    files: { 'a.sh': '#!/bin/bash\rfalse\r' },
  },
  {
    name: 'reports UTF-16 under bash',
    provisioners: buildUploadAndRun('bash a.sh'),
    expectedFindings: ['error script-encoding'],
    files: UTF_16_SCRIPT,
  },
  {
    name: 'warns about UTF-16 under dash',
    provisioners: buildScriptProvisioner('a.sh'),
    expectedFindings: ['warning script-encoding'],
    files: UTF_16_SCRIPT,
  },
  {
    name: 'accepts a UTF-16 file that never runs',
    provisioners: buildFileProvisioner('a.sh'),
    expectedFindings: [],
    files: UTF_16_SCRIPT,
  },
  {
    name: 'reports an unquoted space in an assignment',
    provisioners: buildInlineProvisioner('set -e', 'TITLE=${local.title}'),
    expectedFindings: ['error script-unquoted-value'],
  },
  {
    name: 'accepts CRLF that sed removes',
    provisioners: buildUploadAndRun("sed -i 's/\\r$//' a.sh", 'chmod +x a.sh', './a.sh'),
    expectedFindings: [],
    files: CRLF_SCRIPT,
  },
  {
    name: 'reports a missing execute bit',
    provisioners: buildUploadAndRun('./a.sh'),
    expectedFindings: ['error script-not-executable'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports a missing execute bit after mv',
    provisioners: buildUploadAndRun('mv a.sh b.sh', '$HOME/b.sh'),
    expectedFindings: ['error script-not-executable'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'accepts an execute bit set through a glob',
    provisioners: buildUploadAndRun('chmod +x *.sh', './a.sh'),
    expectedFindings: [],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'accepts an execute bit set by install',
    provisioners: buildUploadAndRun('install a.sh b.sh', './b.sh'),
    expectedFindings: [],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports an alias under bash',
    provisioners: buildInlineProvisioner('#!/bin/bash', 'alias say=echo', 'say x'),
    expectedFindings: ['error script-alias-ignored'],
  },
  {
    name: 'accepts an alias under dash',
    provisioners: buildInlineProvisioner('alias say=echo', 'say x'),
    expectedFindings: [],
  },
  {
    name: 'reports an alias from an earlier provisioner',
    provisioners: buildInlineProvisioner('alias say=echo') + buildInlineProvisioner('say x'),
    expectedFindings: ['error script-alias-ignored'],
  },
  {
    name: 'warns about a failure that a later command hides',
    provisioners: buildUploadAndRun('bash a.sh', 'echo done'),
    expectedFindings: ['warning script-failure-hidden'],
    files: STRICT_SCRIPT,
  },
  {
    name: 'accepts a strict script under set -e',
    provisioners: buildUploadAndRun('set -e', 'SITE=x bash a.sh', 'echo done'),
    expectedFindings: [],
    files: STRICT_SCRIPT,
  },
  {
    name: 'reports yum on Ubuntu',
    provisioners: buildInlineProvisioner('yum install -y git'),
    expectedFindings: ['error script-wrong-package-manager'],
  },
  {
    name: 'warns about yum when its failure is ignored',
    provisioners: buildInlineProvisioner('yum install -y git', 'true'),
    expectedFindings: ['warning script-wrong-package-manager'],
  },
  {
    name: 'accepts yum guarded by command -v',
    provisioners: buildInlineProvisioner('if command -v yum; then yum install -y git; fi'),
    expectedFindings: [],
  },
  {
    name: 'reports an empty inline command',
    provisioners: buildInlineProvisioner('true', ''),
    expectedFindings: ['error script-empty-item'],
  },
  {
    name: 'reports a missing source file',
    provisioners: buildFileProvisioner('gone.sh'),
    expectedFindings: ['error script-source-missing'],
  },
  {
    name: 'reports a missing script',
    provisioners: buildScriptProvisioner('gone.sh'),
    expectedFindings: ['error script-source-missing'],
  },
  {
    name: 'accepts a source file that local-exec creates',
    provisioners: `provisioner "local-exec" { command = "touch made" }\n${buildFileProvisioner('made')}`,
    expectedFindings: [],
  },
  {
    name: 'reports file contents in source',
    provisioners: buildFileProvisioner('${file("a.sh")}', 'a.sh'),
    expectedFindings: ['error script-text-as-path'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports file contents in script',
    provisioners: buildScriptProvisioner('${templatefile("a.sh", {})}'),
    expectedFindings: ['error script-text-as-path'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'warns about a tilde in destination',
    provisioners: buildFileProvisioner('a.sh', '~/a.sh'),
    expectedFindings: ['warning upload-destination-unexpanded'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports a tilde in destination when the file is run',
    provisioners: buildFileProvisioner('a.sh', '~/a.sh') + buildInlineProvisioner('bash ~/a.sh'),
    expectedFindings: ['error upload-destination-unexpanded'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports a tilde before a subdirectory',
    provisioners: buildFileProvisioner('a.sh', '~/.ssh/a.sh'),
    expectedFindings: ['error upload-destination-unexpanded'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports an upload to /etc',
    provisioners: buildFileProvisioner('a.sh', '/etc/a.sh'),
    expectedFindings: ['error upload-destination-unwritable'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports a directory as destination',
    provisioners: buildFileProvisioner('a.sh', '/tmp'),
    expectedFindings: ['error upload-destination-folder'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'warns about a trailing slash in destination',
    provisioners: buildFileProvisioner('a.sh', '/tmp/'),
    expectedFindings: ['warning upload-destination-folder'],
    files: PLAIN_SCRIPT,
  },
  {
    name: 'reports an apostrophe in a single-quoted value',
    provisioners: buildInlineProvisioner("echo '${local.owner}'"),
    expectedFindings: ['error script-unquoted-value'],
  },
  {
    name: 'accepts an apostrophe in a double-quoted value',
    provisioners: buildInlineProvisioner('echo "${local.owner}"'),
    expectedFindings: [],
  },
  {
    name: 'warns about an unquoted ampersand',
    provisioners: buildInlineProvisioner('echo ${local.url}'),
    expectedFindings: ['warning script-unquoted-value'],
  },
  {
    name: 'accepts a value that is split into words',
    provisioners: buildInlineProvisioner('echo ${local.packages}'),
    expectedFindings: [],
  },
  {
    name: 'accepts the quoting that the fix suggests',
    provisioners: `provisioner "remote-exec" {\n inline = ["test '\${replace(local.owner, "'", "'\\\\''")}' = \\"O'Neil\\""]\n}\n`,
    expectedFindings: [],
  },
];

export const LOCALS_HCL = `locals {
  owner    = "O'Neil"
  url      = "https://example.com/?a=1&b=2"
  title    = "My Site"
  packages = "git jq"
}
`;
