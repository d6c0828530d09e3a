import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { parseExternalQuery, readQuery } from '../../../src/cli/runs/external.ts';

test.each([
  ['{"identity": "SECRET', /^The query on stdin is not a JSON object[^S]*$/],
  ['[]', /not a JSON object/],
  ['{}', /needs a "target"/],
  ['{"target": "a", "comand": "x"}', /unknown key "comand"/],
  ['{"target": "a", "port": 22}', /"port" is not a string/],
  ['{"target": "a", "timeout": "soon"}', /"timeout" is "soon"/],
  ['{"target": "a", "command": " "}', /empty/],
])('rejects the query %s', (text, expectedError) => expect(() => parseExternalQuery(text, {})).toThrow(expectedError));

const POWERSHELL_QUERY = '{\r\n    "target":  "web",\r\n    "command":  "echo \\u0027é\\u0027\\r\\ntrue"\r\n}\r\n';

test.each(['utf8', 'utf16le'] as const)('reads a query that PowerShell wrote in %s', async (encoding) => {
  const text = await readQuery(Readable.from([Buffer.from(`\uFEFF${POWERSHELL_QUERY}`, encoding)]));
  expect(parseExternalQuery(text, {})).toMatchObject({ request: { target: 'web' }, command: "echo 'é'\ntrue" });
});

test('rejects an endless query, and UTF-16 without a byte order mark', async () => {
  const endless = new Readable({ read: () => endless.push(Buffer.alloc(65_536, ' ')) });
  await expect(readQuery(endless)).rejects.toThrow('exceeds the limit of 1 MB');
  await expect(readQuery(Readable.from([Buffer.from(POWERSHELL_QUERY, 'utf16le')]))).rejects.toThrow('UTF-16');
});
