import { execFileSync } from 'node:child_process';
import { symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { BUILT_IN_FUNCTIONS } from '../../../src/parsers/hcl/functions/index.ts';
import { areValuesEqual } from '../../../src/parsers/hcl/values/equality.ts';
import {
  concatenateValues,
  convertJsonToValue,
  createSetValue,
  listStringSegments,
} from '../../../src/parsers/hcl/values/operations.ts';
import { EvaluationError, getCollectionItems, SetValue, Unknown } from '../../../src/parsers/hcl/values/value.ts';
import { createDirectoryWithFiles } from '../../support/terraform.ts';

const createReference = (address, attribute) => new Unknown('later', { reference: { address, attribute } });
const [a, b] = [createReference('aws_subnet.a', 'id'), createReference('aws_subnet.b', 'id')];
const ip = createReference('aws_eip.a', 'public_ip');
const ids = createReference('data.aws_subnets.all', 'ids');
const opaqueUnknown = new Unknown('unset');
const cidr = concatenateValues([ip, '/32']);
const toMap = (entries) => new Map(Object.entries(entries));

const rootDir = createDirectoryWithFiles({ 'big.txt': '', 'windows.txt': '\ufeffa\r\n' });
const context = { rootDir, home: createDirectoryWithFiles({ key: 'contents' }), renderTemplate: (text) => text };
const callFunction = (name, ...args): any => BUILT_IN_FUNCTIONS[name](args, context);
const formatSegments = (text) =>
  listStringSegments(text)
    .map((segment) => (typeof segment === 'string' ? segment : `«${segment.reference?.attribute ?? '?'}»`))
    .join('');

function expectPlainUnknown(value) {
  expect(value).toBeInstanceOf(Unknown);
  expect([value.reference, value.parts]).toEqual([undefined, undefined]);
}

describe('a symbolic reference is preserved', () => {
  test.each([
    ['element', [[b, a], 3]],
    ['lookup', [toMap({ x: a, y: opaqueUnknown }), 'x', null]],
    ['coalesce', ['', null, a, 'other']],
    ['one', [[a]]],
    ['join', ['', [a]]],
    ['format', ['%s', a]],
    ['chomp', [a]],
    ['trimspace', [a]],
    ['tostring', [a]],
    ['replace', [a, '\n', '']],
  ])('by %s', (name, args) => expect(callFunction(name, ...args)).toBe(a));

  test.each([
    ['concat', [[a], [], [b]]],
    ['flatten', [[[a], [[b]]]]],
    ['coalescelist', [[], [a, b], opaqueUnknown]],
    ['compact', [['', a, null, b]]],
    ['distinct', [[a, b, createReference('aws_subnet.a', 'id')]]],
    ['tolist', [[a, b]]],
    ['slice', [['x', a, b], 1, 3]],
    ['values', [toMap({ y: b, x: a })]],
    ['split', [',', concatenateValues([a, ',', b])]],
    ['formatlist', ['%s', [a, b]]],
  ])('by %s, in order', (name, args) => expect(callFunction(name, ...args)).toEqual([a, b]));

  test('by merge and zipmap', () => {
    expect(callFunction('merge', toMap({ x: b }), callFunction('zipmap', ['x'], [a])).get('x')).toBe(a);
  });

  test('inside a string', () => {
    expect(callFunction('format', '%s/32', ip)).toEqual(cidr);
    expect(callFunction('split', ',', callFunction('join', ',', ['10.0.0.0/8', cidr]))).toEqual(['10.0.0.0/8', cidr]);
    expect(callFunction('trimspace', concatenateValues([' ', ip, '/32\n']))).toEqual(cidr);
  });

  test('when indexing a symbolic list', () => {
    expect(callFunction('element', ids, 1).reference.attribute).toBe('ids.1');
    expect(callFunction('slice', ids, 1, 3).map(formatSegments)).toEqual(['«ids.1»', '«ids.2»']);
    expect(callFunction('flatten', [ids, []])).toBe(ids);
  });
});

describe('a result that depends on an unknown is unknown', () => {
  test.each(['sort', 'toset'])('%s preserves the elements, but not their indexes', (name) => {
    const list = callFunction('tolist', callFunction(name, [b, a]));
    expect(list).toEqual(new SetValue([b, a]));
    expect(callFunction('length', list)).toBe(2);
    expectPlainUnknown(callFunction('element', list, 0));
    expectPlainUnknown(callFunction('join', ',', callFunction('concat', list, ['x'])));
  });

  test('compact keeps an element that may be empty, and the length is unknown', () => {
    expect(getCollectionItems(callFunction('compact', [ip, 'x']))).toEqual([ip, 'x']);
    expectPlainUnknown(callFunction('length', callFunction('compact', [ip])));
  });

  test.each([
    ['upper', [a]],
    ['format', ['%20s', a]],
    ['coalesce', [ip, 'other']],
    ['split', ['-', a]],
    ['split', [',', createReference('data.aws_ssm_parameter.a', 'value')]],
    ['flatten', [[a, opaqueUnknown]]],
    ['concat', [[a], ids]],
    ['merge', [toMap({ x: 1 }), opaqueUnknown]],
    ['contains', [[a], 'subnet-1']],
    ['length', [ids]],
    ['setsubtract', [[a], ['subnet-1']]],
    ['cidrsubnet', [createReference('aws_vpc.a', 'cidr_block'), 8, 1]],
    ['timestamp', []],
    ['uuid', []],
    ['bcrypt', ['a']],
  ])('%s', (name, args) => expectPlainUnknown(callFunction(name, ...args)));

  test('different results derived from one unknown are not deduplicated', () => {
    expect(
      createSetValue([callFunction('upper', opaqueUnknown), callFunction('lower', opaqueUnknown)]).items,
    ).toHaveLength(2);
  });
});

test('an unknown that cannot affect the result does not propagate', () => {
  expect(callFunction('length', [a, opaqueUnknown])).toBe(2);
  expect(callFunction('keys', toMap({ x: opaqueUnknown }))).toEqual(['x']);
  expect(callFunction('contains', [opaqueUnknown, a], a)).toBe(true);
  expect(callFunction('alltrue', [opaqueUnknown, false])).toBe(false);
  expect(callFunction('anytrue', [opaqueUnknown, true])).toBe(true);
  expect(callFunction('endswith', cidr, '/32')).toBe(true);
  expect([
    areValuesEqual(a, ''),
    areValuesEqual(a, null),
    areValuesEqual(cidr, '0.0.0.0/0'),
    areValuesEqual([a], []),
  ]).toEqual([false, false, false, false]);
});

test('lookup reads one key of a lazy object', () => {
  const accessedKeys: string[] = [];
  callFunction('lookup', { get: (key) => accessedKeys.push(key), keys: () => expect.unreachable() }, 'x', null);
  expect(accessedKeys).toEqual(['x']);
});

test('encoding functions preserve the known text', () => {
  const script = concatenateValues(['echo "', ip, '"\n', opaqueUnknown, '\n']);
  expect(formatSegments(callFunction('jsonencode', toMap({ a, b: opaqueUnknown, c: script })))).toBe(
    '{"a":"«id»","b":«?»,"c":"echo \\"«public_ip»\\"\\n«?»\\n"}',
  );
  expect(formatSegments(callFunction('yamlencode', toMap({ keys: [opaqueUnknown], run: script })))).toBe(
    '"keys":\n- «?»\n"run": |\n  echo "«public_ip»"\n  «?»\n',
  );
  expectPlainUnknown(callFunction('base64encode', script));
  expect(callFunction('base64decode', callFunction('base64encode', script))).toBe(script);
  expect(callFunction('base64gzip', script).decoded).toBe(script);
});

describe('files', () => {
  test('are returned unchanged', () => {
    expect(callFunction('file', 'windows.txt')).toBe('\ufeffa\r\n');
    expect(callFunction('file', '~/key')).toBe('contents');
  });

  test('that are missing from the configuration directory do not exist', () => {
    expect(callFunction('fileexists', 'absent')).toBe(false);
    expect(() => callFunction('file', 'absent')).toThrow(EvaluationError);
  });

  test.each(['file', 'fileexists', 'filemd5'])(
    'that are missing elsewhere are unknown, because they may exist at apply time: %s',
    (name) => {
      expect(callFunction(name, '~/absent').reason).toMatch(/not on this machine/);
    },
  );

  test('in UTF-16 are rejected with the encoding in the error', () => {
    writeFileSync(join(rootDir, 'wide.txt'), '\ufeffa', 'utf16le');
    expect(() => callFunction('file', 'wide.txt')).toThrow(/UTF-16/);
    expect(() => callFunction('templatefile', 'wide.txt', new Map())).toThrow(/UTF-16/);
  });

  test('that are a directory, a device or a symlink loop are not read', () => {
    symlinkSync('/dev/zero', join(rootDir, 'device'));
    symlinkSync('loop', join(rootDir, 'loop'));
    for (const path of ['.', 'device'])
      expect(() => callFunction('templatefile', path, new Map())).toThrow(/regular file/);
    expect(callFunction('file', 'loop').reason).toMatch(/cannot be read/);
  });

  test('that are a pipe or exceed the size limit are not read', () => {
    execFileSync('mkfifo', [join(rootDir, 'pipe')]);
    expect(() => callFunction('file', 'pipe')).toThrow(/regular file/);
    truncateSync(join(rootDir, 'big.txt'), 20_000_000);
    expect(callFunction('file', 'big.txt').reason).toMatch(/larger than/);
  });
});

test('length counts grapheme clusters across the chunks of a long string', () => {
  expect(callFunction('length', 'a👨‍👩‍👧🇳🇿x\u0301\r\n'.repeat(500))).toBe(2500);
});

test('functions that expand their input have a size limit', () => {
  const thousand = callFunction('range', 1000);
  expect(callFunction('setproduct', thousand, thousand).reason).toMatch(/more than/);
  expect(callFunction('format', '%999999999s', 'a').reason).toMatch(/more than/);
  expect(callFunction('indent', 1e9, 'a\nb').reason).toMatch(/more than/);
  expect(callFunction('replace', 'a'.repeat(1e4), 'a', 'b'.repeat(1e4)).reason).toMatch(/more than/);
});

test('a function fails only with an EvaluationError, which never quotes a value', () => {
  const samples = [
    'hunter2(',
    'a: [hunter2',
    null,
    -1,
    2,
    convertJsonToValue({ hunter2: ['hunter2'] }),
    ['hunter2'],
    opaqueUnknown,
  ];
  const appendEachSample = (lists) => lists.flatMap((list) => samples.map((sample) => [...list, sample]));
  const argumentLists = [
    [],
    ...appendEachSample([[]]),
    ...appendEachSample(appendEachSample([[]])),
    ...appendEachSample(appendEachSample(appendEachSample([[]]))),
  ];
  const violations = new Set();
  for (const name of Object.keys(BUILT_IN_FUNCTIONS)) {
    for (const args of argumentLists) {
      try {
        if (callFunction(name, ...args) === undefined) violations.add(`${name}: no result`);
      } catch (error) {
        if (!(error instanceof EvaluationError) || error.message.includes('hunter2'))
          violations.add(`${name}: ${error}`);
      }
    }
  }
  expect([...violations]).toEqual([]);
});
