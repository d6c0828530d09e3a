import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, test } from 'vitest';
import { computeBlobFingerprint, computePublicKeyFingerprint } from '../../src/parsers/ssh-keys/fingerprint.ts';
import { parseTerraformPrivateKey } from '../../src/parsers/ssh-keys/terraform.ts';
import { listProviderFindings, PROVIDER_CASES } from '../support/provider-cases.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { createKey, tryLabCommand } from './support/lab.ts';

const env = { CHECKPOINT_DISABLE: '1' };

/** Runs `commands` in order with `tool`. Returns the stderr of the first that fails, or undefined if all succeed. */
async function findFirstError(tool: string, cwd: string, ...commands: string[][]) {
  for (const command of commands) {
    const { status, stderr } = await tryLabCommand(tool, [...command, '-no-color'], { cwd, env });
    if (status !== 0) return stderr.replace(/\s+/g, ' ');
  }
  return undefined;
}

describe.concurrent('provider findings match the errors of init and validate', () => {
  const mirror = createDirectoryWithFiles({});
  const ERROR_PATTERNS_BY_CODE: Record<string, RegExp> = {
    'provider-versions-conflict': /no available releases match/,
    'provider-lock-conflict': /does not match configured version constraint/,
    'provider-alias-not-passed': /Missing required provider configuration/,
    'provider-alias-undeclared': /Provider configuration not present|missing provider/,
    'provider-source-missing': /hashicorp\/widget/,
    'provider-for-each': /"for_each" is reserved/,
  };

  beforeAll(() => {
    const nullProviderPath = join(process.env.SSHWHY_LAB_TOOLS ?? '', 'plugins/registry.terraform.io/hashicorp/null');
    for (const registry of ['registry.terraform.io', 'registry.opentofu.org']) {
      mkdirSync(join(mirror, registry, 'hashicorp'), { recursive: true });
      cpSync(nullProviderPath, join(mirror, registry, 'hashicorp/null'), { recursive: true, dereference: true });
    }
    // A renamed copy of the null provider acts as a third-party provider.
    const widget = join(mirror, 'registry.terraform.io/acme/widget');
    cpSync(nullProviderPath, widget, { recursive: true, dereference: true });
    for (const path of readdirSync(widget, { recursive: true, encoding: 'utf8' })) {
      if (path.includes('provider-null')) renameSync(join(widget, path), join(widget, path.replace('null', 'widget')));
    }
  });

  test.for(PROVIDER_CASES)('$name', async ({ files }, { expect }) => {
    const dir = createDirectoryWithFiles(files);
    const [finding] = await listProviderFindings(dir);
    const tool = 'main.tofu' in files ? 'tofu' : 'terraform';
    const errorOutput = await findFirstError(tool, dir, ['init', `-plugin-dir=${mirror}`], ['validate']);
    if (finding) expect(errorOutput).toMatch(ERROR_PATTERNS_BY_CODE[finding.code] ?? finding.code);
    else expect(errorOutput).toBeUndefined();
  });
});

interface KeyCase {
  name: string;
  keygenArgs?: string[];
  /** Modifies the text of the generated private key. */
  transform?: (text: string) => string;
}

describe.concurrent('sshwhy accepts the same private keys as a Terraform provisioner', () => {
  const SEC1_ARGS = ['-t', 'ecdsa', '-m', 'PEM'];
  const PROVISIONER_HCL = `resource "terraform_data" "a" {
    connection {
      host        = "127.0.0.1"
      port        = 9
      timeout     = "1s"
      private_key = file("key")
    }
    provisioner "remote-exec" { inline = ["true"] }
  }`;

  test.for<KeyCase>([
    { name: 'OpenSSH format' },
    { name: 'PKCS#1', keygenArgs: ['-t', 'rsa', '-b', '2048', '-m', 'PEM'] },
    { name: 'SEC1', keygenArgs: SEC1_ARGS },
    { name: 'PKCS#8', keygenArgs: ['-t', 'ecdsa', '-m', 'PKCS8'] },
    { name: 'encrypted OpenSSH format', keygenArgs: ['-N', 'secret'] },
    { name: 'encrypted SEC1', keygenArgs: [...SEC1_ARGS, '-N', 'secret'] },
    { name: 'encrypted PKCS#8', keygenArgs: ['-t', 'ecdsa', '-m', 'PKCS8', '-N', 'secret'] },
    { name: 'CRLF line endings', transform: (text) => text.replaceAll('\n', '\r\n') },
    { name: 'no trailing newline', transform: (text) => text.trim() },
    { name: 'surrounding text', transform: (text) => `my key\n${text}the end` },
    { name: 'a byte order mark', transform: (text) => `\uFEFF${text}` },
    { name: 'all lines indented', transform: (text) => text.replace(/^/gm, '  ') },
    { name: 'only the body indented', transform: (text) => text.replace(/^(?!-)/gm, '  ') },
    { name: 'only the END line indented', transform: (text) => text.replace('-----END', ' $&') },
    { name: 'newlines replaced by spaces', transform: (text) => text.replaceAll('\n', ' ') },
    { name: 'a truncated body', transform: (text) => text.replace(/\n.*\n.*\n(?=-----END)/, '\n') },
    {
      name: 'a leading EC PARAMETERS block',
      keygenArgs: SEC1_ARGS,
      transform: (text) => `-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n${text}`,
    },
  ])('$name', async ({ keygenArgs = [], transform = (text: string) => text }, { expect }) => {
    const key = await createKey(...keygenArgs);
    const text = transform(readFileSync(key.path, 'utf8'));
    const errorOutput = await findFirstError(
      'terraform',
      createDirectoryWithFiles({ 'main.tf': PROVISIONER_HCL, key: text }),
      ['apply', '-auto-approve'],
    );
    const { blob, issue } = parseTerraformPrivateKey(text);
    expect(errorOutput).toMatch(issue ? /Failed to (read|parse) ssh private key/ : /timeout - last error/);
    if (!issue) expect(blob && computeBlobFingerprint(blob)).toBe(computePublicKeyFingerprint(key.publicKey));
  });
});
