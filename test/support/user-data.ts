import { analyzeUserData } from '../../src/parsers/cloud-init/index.ts';
import { loadShellParser } from '../../src/parsers/shell/index.ts';
import { diagnoseUserData } from '../../src/rules/user-data/standalone.ts';

await loadShellParser();

export function listUserDataFindings(content: string | Buffer, image = 'ubuntu') {
  const { findings } = diagnoseUserData(analyzeUserData({ bytes: Buffer.from(content), file: 'a' }), image);
  return findings.map(({ severity, code }) => `${severity} ${code}`);
}

export function buildMultipart(...parts: [type: string, body: string, header?: string][]) {
  const formattedParts = parts.map(
    ([type, body, header]) => `--B\nContent-Type: ${type}\n${header ? `${header}\n` : ''}\n${body}\n`,
  );
  return `Content-Type: multipart/mixed; boundary="B"\nMIME-Version: 1.0\n\n${formattedParts.join('')}--B--\n`;
}

export function buildCloudConfig(body: string) {
  return `#cloud-config\n${body}\n`;
}
