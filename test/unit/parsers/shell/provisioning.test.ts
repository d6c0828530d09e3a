import { beforeAll, expect, test } from 'vitest';
import { createLocatedText } from '../../../../src/model/located-text.ts';
import { loadShellParser } from '../../../../src/parsers/shell/index.ts';
import { analyzeProvisioning } from '../../../../src/parsers/shell/provisioning/index.ts';
import type { RemoteStep, ScriptExecution } from '../../../../src/parsers/shell/provisioning/steps.ts';

beforeAll(loadShellParser);

/** Analyzes one step on a host whose /bin/sh is dash, and returns its issues. */
function analyzeStep(action: RemoteStep['action'], execution: Partial<ScriptExecution> = {}) {
  const step: RemoteStep = {
    action,
    location: { file: 'template', line: 1 },
    targetId: 'host',
    user: 'ubuntu',
    when: 'create',
    continuesOnFailure: false,
    isDelayed: false,
    execution: { allocatesTerminal: true, convertsLineEndings: false, ...execution },
    issues: [],
    getAlphabet: () => undefined,
  };
  return analyzeProvisioning([{ systemShell: 'dash', userDataTexts: [], steps: [step], precedes: () => false }]).host!
    .issues;
}

test('a failed inline command stops the step only when inlineShebang sets -e', () => {
  const action = {
    kind: 'inline',
    text: createLocatedText('apt-get install -y nginx\necho done\n', 'template'),
  } as const;
  const issue = { code: 'script-needs-root', location: { file: 'template', line: 1 } };
  expect(analyzeStep(action)).toMatchObject([{ ...issue, isFatal: false }]);
  expect(analyzeStep(action, { inlineShebang: '#!/bin/sh -e' })).toMatchObject([{ ...issue, isFatal: true }]);
});

test('CRLF in a script file is an issue only when the tool does not convert it', () => {
  const text = createLocatedText('#!/bin/sh\r\necho done\r\n', 'setup.sh');
  expect(analyzeStep({ kind: 'scripts', scripts: [{ text }] })).toMatchObject([{ code: 'script-crlf' }]);
  expect(analyzeStep({ kind: 'scripts', scripts: [{ text }] }, { convertsLineEndings: true })).toEqual([]);
});

test('a prompt blocks only on a pseudo-terminal', () => {
  const action = { kind: 'inline', text: createLocatedText('read answer\n', 'template') } as const;
  expect(analyzeStep(action)).toMatchObject([{ code: 'script-waits-for-input' }]);
  expect(analyzeStep(action, { allocatesTerminal: false })).toEqual([]);
});
