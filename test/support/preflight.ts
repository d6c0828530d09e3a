import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { runPreflight as preflight } from '../../src/actions/preflight/index.ts';
import type { PreflightRequest } from '../../src/model/preflight.ts';
import type { Report } from '../../src/model/report.ts';
import { buildIsolatedEnv, createScratchDirectory } from './cli.ts';

export const CALLER = '203.0.113.7';

/**
 * Copies the base configuration (a public subnet, a security group that allows the caller, an AMI and a key pair) to a
 * new directory, and adds `mainHcl` and `files`.
 */
export function createPreflightDirectory(mainHcl: string, files: Record<string, string | Buffer> = {}) {
  const directory = createScratchDirectory();
  cpSync('fixtures/preflight/base', directory, { recursive: true });
  for (const [name, text] of Object.entries({ 'main.tf': mainHcl, ...files })) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

export function buildInstance(name: string, body = '', securityGroupIds = '[aws_security_group.ssh.id]') {
  return `resource "aws_instance" "${name}" {
  ami                    = data.aws_ami.ubuntu.id
  instance_type          = "t3.micro"
  subnet_id              = aws_subnet.front.id
  vpc_security_group_ids = ${securityGroupIds}
  key_name               = aws_key_pair.deploy.key_name
  ${body}
}
`;
}

export function buildProvisioner(host = 'self.public_ip', connection = '', provisionerArguments = '') {
  return `provisioner "remote-exec" {
    inline = ["true"]
    ${provisionerArguments}
    connection {
      host        = ${host}
      user        = "ubuntu"
      private_key = tls_private_key.deploy.private_key_openssh
      ${connection}
    }
  }
`;
}

/** Returns a resource block. The arguments in `body` are separated by newlines or by `; `. */
export function buildResource(address: string, body = '') {
  const [type, name] = address.split('.');
  return `resource "${type}" "${name}" {\n${body.replaceAll('; ', '\n')}\n}\n`;
}

export function buildSetupResource(body: string) {
  return `resource "terraform_data" "setup" {\n${body}\n}\n`;
}

export function buildVariableRequest(text: string): Partial<PreflightRequest> {
  return { variables: [{ kind: 'var', text }] };
}

/** Runs an offline preflight of the base configuration with `mainHcl` and `files`, and returns the report. */
export function runPreflight(
  mainHcl: string,
  request: Partial<PreflightRequest> = {},
  files: Record<string, string | Buffer> = {},
) {
  return preflight({
    path: createPreflightDirectory(mainHcl, files),
    variables: [],
    env: buildIsolatedEnv(),
    offline: true,
    requireSsh: false,
    localExecution: false,
    source: CALLER,
    timeoutMs: 20_000,
    ...request,
  }).then(({ report }) => report);
}

/** Returns the verdict, followed by the severity and code of each error and warning. */
export function summarizeReport({ verdict, findings }: Pick<Report, 'verdict' | 'findings'>) {
  return [
    verdict,
    ...findings
      .filter((finding) => finding.severity !== 'note')
      .map((finding) => `${finding.severity} ${finding.code}`),
  ];
}
