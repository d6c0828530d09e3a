// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform templates
import { buildInstance, buildProvisioner, runPreflight, summarizeReport } from './preflight.ts';

export const PUBLIC_IP = '${aws_instance.web.public_ip}';
export const PRIVATE_IP = '${aws_instance.web.private_ip}';
export const KEY_PATH = '${local_sensitive_file.key.filename}';

export interface CommandCase {
  name: string;
  command: string;
  /** The verdict, then the severity and code of each error and warning. */
  expected: string[];
  /** Further arguments of the provisioner. */
  provisionerArguments?: string;
  /** Further top-level blocks. */
  configuration?: string;
  files?: Record<string, string>;
  /** Omits the `remote-exec` provisioner that otherwise waits for the instance. */
  isFirstConnection?: boolean;
}

export function buildLocalFile(name: string, filename: string, content: string) {
  return `resource "local_file" "${name}" {\nfilename = "${filename}"\ncontent = ${content}\n}\n`;
}

/** Runs a preflight of `aws_instance.web`, a key file, and a `local-exec` provisioner that runs `command`. */
export function runCommandPreflight(commandCase: Omit<CommandCase, 'name' | 'expected'>) {
  const { command, provisionerArguments = '', configuration = '', files, isFirstConnection } = commandCase;
  const mainHcl = `${buildInstance('web', isFirstConnection ? '' : buildProvisioner())}
resource "local_sensitive_file" "key" {
  filename = "\${path.module}/deploy.pem"
  content  = tls_private_key.deploy.private_key_openssh
}
resource "terraform_data" "setup" {
  provisioner "local-exec" {
    command = <<EOT
${command}
EOT
    ${provisionerArguments}
  }
  depends_on = [aws_instance.web]
}
${configuration}`;
  return runPreflight(mainHcl, {}, files);
}

export async function summarizeCommandCase(commandCase: CommandCase) {
  return summarizeReport(await runCommandPreflight(commandCase));
}
