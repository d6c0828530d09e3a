import { describe, expect, test } from 'vitest';
import { buildInstance, buildProvisioner, runPreflight } from '../../../support/preflight.ts';

const PRIVATE_KEY = 'tls_private_key.deploy.private_key_openssh';

function checkConnection(originalText: string, replacement: string) {
  const instance = buildInstance('web', buildProvisioner().replace(originalText, replacement));
  return runPreflight(`${instance}\nlocals { settings = { a = "b" } }\nvariable "unset" {}`);
}

function checkCloudinitParts(...contents: string[]) {
  const parts = contents.map((content) => `part { content = ${content} }`).join('\n');
  return runPreflight(`
    ${buildInstance('web', `user_data_base64 = data.cloudinit_config.web.rendered\n${buildProvisioner()}`)}
    variable "unset" {}
    data "cloudinit_config" "web" {\n${parts}\n}
  `);
}

describe('a connection argument', () => {
  test.each(['"ubuntu"', PRIVATE_KEY])('that fails instead of %s is reported once', async (originalText) => {
    const report = await checkConnection(originalText, 'local.settings["absent"]');
    expect(report.findings.map(({ code }) => code)).toEqual(['expression-invalid']);
    expect(report.assumptions).toEqual([]);
  });

  test('that is unknown is still reported as a skipped check', async () => {
    const report = await checkConnection('"ubuntu"', 'var.unset');
    expect(report.findings.map(({ code }) => code)).toEqual(['user-not-compared']);
  });

  test('fails for an attribute that tls_private_key does not have', async () => {
    const report = await checkConnection(PRIVATE_KEY, 'tls_private_key.deploy.private_key');
    expect(report.findings).toMatchObject([
      { code: 'expression-invalid', message: expect.stringContaining('no attribute "private_key"') },
    ]);
  });

  test('can fall back from an unsupported attribute with try', async () => {
    const report = await checkConnection(PRIVATE_KEY, `try(tls_private_key.deploy.private_key, ${PRIVATE_KEY})`);
    expect(report.verdict).toBe('ok');
  });
});

describe('a cloudinit_config without content_type', () => {
  test('is unknown if its only part is an unset variable', async () => {
    const report = await checkCloudinitParts('var.unset');
    expect(report.verdict).toBe('unknown');
    expect(report.summary).toContain('var.unset');
  });

  test('reports the missing header of its only part, not a MIME error', async () => {
    const report = await checkCloudinitParts('"apt-get update\\n"');
    expect(report.findings.map(({ code }) => code)).toEqual(['user-data-no-header']);
  });

  test('has its known parts analyzed if another part is unknown', async () => {
    const report = await checkCloudinitParts('var.unset', '"apt-get update\\n"');
    expect(report.findings.map(({ code }) => code)).toContain('user-data-no-header');
  });
});
