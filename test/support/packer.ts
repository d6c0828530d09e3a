import { join } from 'node:path';
import { runPreflight } from '../../src/actions/preflight/index.ts';
import type { PreflightRequest } from '../../src/model/preflight.ts';
import { buildIsolatedEnv } from './cli.ts';
import { createDirectoryWithFiles } from './terraform.ts';

export const UBUNTU_FILTER = `source_ami_filter {
    owners      = ["099720109477"]
    most_recent = true
    filters     = { name = "ubuntu/images/*ubuntu-noble-24.04-amd64-server-*" }
  }`;

export function buildTemplate(settings = '', provisioners = '', user = '"ubuntu"') {
  return `source "amazon-ebs" "base" {
  region       = "eu-west-1"
  ssh_username = ${user}
  ${UBUNTU_FILTER}
  ${settings}
}
build {
  sources = ["source.amazon-ebs.base"]
  ${provisioners}
}
`;
}

export function buildShell(...lines: string[]) {
  return `provisioner "shell" {\n${lines.join('\n')}\n}\n`;
}

/** Runs an offline preflight of `request.path`, relative to a new directory with `files`. */
export async function checkTemplate(files: Record<string, string>, request: Partial<PreflightRequest> = {}) {
  const { report } = await runPreflight({
    variables: [],
    env: buildIsolatedEnv(),
    offline: true,
    requireSsh: false,
    localExecution: false,
    source: '203.0.113.7',
    timeoutMs: 20_000,
    ...request,
    path: join(createDirectoryWithFiles(files), request.path ?? ''),
  });
  return report;
}
