import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';

const pickOne = <Value>(...values: Value[]) => fc.constantFrom(...values);
const pickWeighted = <Value>(likelyValue: Value, ...rareValues: Value[]) =>
  fc.oneof({ weight: 4, arbitrary: fc.constant(likelyValue) }, { weight: 1, arbitrary: pickOne(...rareValues) });
const concatenate = (...segments: fc.Arbitrary<string>[]) => fc.tuple(...segments).map((texts) => texts.join(''));

const VALUE = pickOne(
  ...[
    'word',
    'two words',
    'yes',
    'N',
    '0755',
    '-0x1F',
    '1_0',
    '1:30',
    '-1:30',
    '.5',
    '1.5e+3',
    '2024-01-31',
    '2024-02-31',
    '~',
    '',
  ],
  ...['"a b"', "'it''s'", '"a\\tb"', '"\\$a"', '"a" b', 'a "b"', '"a', "a's", '"a\n  b"', '"a\nb"', '"\\/"'],
  ...[
    'a: b',
    'a:b',
    'a:',
    'a #b',
    'a#b',
    'http://a/b?c=d',
    '$(a) > b',
    '%a',
    '@a',
    '`a`',
    '=',
    '<<',
    '-',
    '- a',
    '? a',
    '?a',
    ':a',
    ',a',
  ],
  ...[
    '[a, b]',
    '[a,b,]',
    '[a: b]',
    '[a:b]',
    '[a?b]',
    '[http://a]',
    '[ -f a ]',
    '[a] b',
    '[a, [b]',
    '[a, -]',
    '[a, :b]',
    '[a,,b]',
    '[${a}]',
  ],
  ...['{a: b}', '{a:b}', '{"a":1}', '{a}', '{a:}', '{{ a }}', '{{ a }} b', '${a}', 'a {{ b }}', '{a: [b,\nc]}'],
  ...['&x a', '&y {k: 1}', '*x', '*y', '*.txt', '&x', '!a', '! a', '!!str 1', '!!int "1"', '!!foo a', '&& a'],
  ...[
    '|\n      a\n      b',
    '|-\n      a\n     b',
    '>\n      a\n\n      b',
    '|+\n      a\n',
    '|2\n      a',
    '| a',
    '|\n\ta',
    '|#a\n      a',
    '|\n      a\n# b\n      c',
  ],
  ...['é', '’', 'a\u00a0b', '\u001b[0m', 'a\u2028b', 'a\tb', 'a\n    b', 'a\nb', '# a'],
);
const KEY = pickWeighted('k', 'j', '"k"', 'two words', 'k ', '<<', '[k]');
const INDENT = pickWeighted('  ', '', ' ', '    ');
const LINE = fc.oneof(
  concatenate(INDENT, pickOne('- '), VALUE),
  concatenate(INDENT, pickWeighted('', '- '), KEY, pickWeighted(': ', ':'), VALUE),
);
const generateEntry = (key: string) =>
  fc.oneof(
    concatenate(pickOne(`${key}: `), VALUE),
    fc.array(LINE, { minLength: 1, maxLength: 2 }).map((lines) => `${key}:\n${lines.join('\n')}`),
  );

/** Generates realistic cloud-config documents, both valid and invalid. */
export const CLOUD_CONFIGS = concatenate(
  pickWeighted('#cloud-config\n', '#cloud-config\n---\n', '#cloud-config\n%YAML 1.1\n---\n'),
  generateEntry('one'),
  fc.oneof(
    pickWeighted('\nlast: 1\n', '\n', '\n...\n', '\n---\n'),
    concatenate(pickOne('\n'), generateEntry('two'), pickOne('\n')),
  ),
).map((text) => Buffer.from(text));

const BODY = fc.oneof(
  concatenate(
    pickWeighted('#!/bin/sh\n', '\n#!/bin/sh\n', '', '#cloud-boothook\n#!/bin/sh\n', '#cloud-boothook\n'),
    pickOne('echo a', 'echo b=1', 'echo é', 'echo ’ 😀', 'echo a\n--Bc'),
  ),
  concatenate(pickWeighted('#cloud-config\n', ''), pickOne('runcmd: [a]', 'runcmd: [b]', 'hostname: a # é', 'fqdn: ’')),
);
const TYPE = concatenate(
  pickWeighted('Content-Type: ', 'content-type:', 'Content-Type : ', 'Content-Type:\n '),
  pickOne(
    'text/x-shellscript',
    'text/cloud-config',
    'text/plain',
    'text/cloud-boothook',
    'TEXT/X-Shellscript',
    'text/x-shellscripts',
    'text',
    '"text/cloud-config"',
  ),
  pickWeighted('\n', '; charset="us-ascii"\n', ' charset=utf-8\n', '; name=z.sh\n', ';\n'),
);
const HEADER = pickWeighted(
  '',
  ...['a.sh', '"z.sh"', '"a;b"', '"a b.sh"', 'ab.sh', '"d/a.sh"', 'part-001'].map(
    (name) => `Content-Disposition: attachment; filename=${name}\n`,
  ),
  ...['Merge-Type', 'X-Merge-Type', 'merge-type'].map((name) => `${name}: list(append)+dict(recurse_list)\n`),
  'Content-Transfer-Encoding: 7bit\n',
  'Content-Transfer-Encoding: quoted-printable\n',
  'not a header\n',
);
const LEAF = fc.oneof(
  { weight: 6, arbitrary: concatenate(TYPE, HEADER, HEADER, pickWeighted('\n', '', '\n\n', ' \n'), BODY) },
  concatenate(
    TYPE,
    pickOne('Content-Transfer-Encoding: base64\n\n'),
    BODY.map((body) => Buffer.from(body).toString('base64')),
  ),
  concatenate(
    pickOne('Content-Type: application/x-gzip\nContent-Transfer-Encoding: base64\n\n'),
    BODY.map((body) => gzipSync(body).toString('base64')),
  ),
);

function generateMultipart(boundary: string, part: fc.Arbitrary<string>) {
  const delimiter = pickWeighted(
    `--${boundary}\n`,
    `--${boundary} \n`,
    ` --${boundary}\n`,
    `--${boundary}\n--${boundary}\n`,
  );
  return concatenate(
    pickOne('Content-Type: multipart/mixed'),
    pickWeighted(
      `; boundary="${boundary}"`,
      `;boundary=${boundary}`,
      `;\n\tBoundary = "${boundary}"`,
      `; boundary='${boundary}'`,
      `; a="b;c"; boundary=${boundary} `,
      '',
    ),
    pickWeighted(
      '\nMIME-Version: 1.0\n\n',
      '\nMime-Version: 1.0\n',
      '\n\nMIME-Version: 1.0\n',
      '\nMIME-Version: 1.0\n\nwords\n',
    ),
    fc
      .array(concatenate(delimiter, part, pickOne('\n')), { minLength: 1, maxLength: 3 })
      .map((parts) => parts.join('')),
    pickWeighted(`--${boundary}--\n`, '', `--${boundary}\n`, `--${boundary}--\nwords`),
  );
}

/** Generates MIME multipart user data, including the mistakes of hand-written files. */
export const MULTIPARTS = fc
  .tuple(
    pickOne('B', '//', '==B==').chain((boundary) =>
      generateMultipart(boundary, fc.oneof({ weight: 8, arbitrary: LEAF }, generateMultipart('inner', LEAF))),
    ),
    pickWeighted('\n', '\r\n'),
  )
  .map(([text, lineEnd]) => Buffer.from(text.replaceAll('\n', lineEnd)));
