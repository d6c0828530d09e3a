import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { HEALTHY_INSTANCE, runFix } from '../../../support/fix-cases.ts';
import { createPreflightDirectory } from '../../../support/preflight.ts';

describe('many network fixes', () => {
  const buildGroup = (name: string) => `resource "aws_security_group" "${name}" {\n  vpc_id = aws_vpc.main.id\n}\n`;
  const buildInstance = (name: string, groupNames: string[]) =>
    HEALTHY_INSTANCE.replace('"web"', `"${name}"`).replace(
      /vpc_security_group_ids.*/,
      `vpc_security_group_ids = [${groupNames.map((groupName) => `aws_security_group.${groupName}.id`).join(', ')}]`,
    );
  const buildHosts = (count: number) =>
    Array.from(
      { length: count },
      (_, index) => buildGroup(`g${index}`) + buildInstance(`h${index}`, [`g${index}`]),
    ).join('');

  test('omit a fix that another makes redundant', async () => {
    const directory = createPreflightDirectory(
      buildHosts(12) + buildGroup('extra') + buildInstance('last', ['extra', 'g0']),
    );
    const { report, edits } = await runFix(directory, { source: '198.51.100.9' });
    expect([report.verdict, edits.length]).toEqual(['ok', 12]);
    expect(readFileSync(join(directory, 'main.tf'), 'utf8')).toContain(buildGroup('extra'));
  });
});
