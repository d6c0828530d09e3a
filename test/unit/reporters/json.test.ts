import { expect, it } from 'vitest';
import { renderJson } from '../../../src/reporters/json.ts';
import { escapeUnprintable } from '../../../src/util/text.ts';
import { buildControlSequenceReport } from '../../support/sample-report.ts';

it('preserves every value, and escapes control and bidirectional characters', () => {
  const json = renderJson(buildControlSequenceReport());
  expect(JSON.parse(json)).toEqual(buildControlSequenceReport());
  expect(json.split('\n').map(escapeUnprintable)).toEqual(json.split('\n'));
});

it('does not escape other Unicode text', () => {
  const json = renderJson({ schemaVersion: 1, error: { code: 'no-target', message: '東京 🚀\x7f' } });
  expect(json).toContain('"東京 🚀\\u007f"');
});
