import { expect, test } from 'vitest';
import { resolveUserDataDelivery } from '../../../../src/sources/terraform/user-data/delivery.ts';
import { buildResource } from '../../../support/preflight.ts';
import { evaluateTerraformFiles } from '../../../support/terraform.ts';

async function renderPayload(body: string) {
  const configuration = await evaluateTerraformFiles({
    'main.tf':
      buildResource('cloudinit_config.c', body) +
      buildResource('aws_instance.i', 'user_data_base64 = cloudinit_config.c.rendered'),
  });
  return resolveUserDataDelivery(configuration.findResource('aws_instance.i')!, 'user_data_base64').payload;
}

test("renders MIME parts as the provider does, with the headers in Go's sort order", async () => {
  const payload = await renderPayload(
    'part {; content = "one"; }; part {; content = "two"; content_type = "text/cloud-config"; filename = "b"; merge_type = "list(append)"; }',
  );
  const text = [
    'Content-Type: multipart/mixed; boundary="MIMEBOUNDARY"\nMIME-Version: 1.0',
    '',
    '--MIMEBOUNDARY',
    'Content-Transfer-Encoding: 7bit',
    'Content-Type: text/plain',
    'Mime-Version: 1.0',
    '',
    'one',
    '--MIMEBOUNDARY',
    'Content-Disposition: attachment; filename="b"',
    'Content-Transfer-Encoding: 7bit',
    'Content-Type: text/cloud-config',
    'Mime-Version: 1.0',
    'X-Merge-Type: list(append)',
    '',
    'two',
    '--MIMEBOUNDARY--',
    '',
  ].join('\r\n');
  expect(payload).toMatchObject({ isCompressed: true, content: { text } });
});

test('reports the user data as missing for gzip without base64, which the provider rejects', async () => {
  const payload = await renderPayload('base64_encode = false; part {; content = "one"; }');
  expect(payload).toEqual({ missing: expect.stringContaining('rejects') });
});
