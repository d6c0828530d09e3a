import { expect, test } from 'vitest';
import { parseCloudInitOutput } from '../../../../src/sources/ssh/exec/cloud-init.ts';
import {
  buildStatusJson,
  FAILED_OUTPUT_LINES,
  MODULE_START_LINE,
  SCRIPT_ERROR,
  SECRET,
} from '../../../support/cloud-init-files.ts';

function parseSections(sections: Record<string, string>) {
  const lines = Object.entries(sections).flatMap(([key, text]) =>
    text.split('\n').map((line) => `sshwhy:ci-${key} ${line}\n`),
  );
  return parseCloudInitOutput(lines.join(''));
}

const parseFinishedRun = (finalStage: object, extraSections = {}) =>
  parseSections({ mark: 'finished', status: buildStatusJson(finalStage), ...extraSections });

test.each([
  { output: 'status: running', exitCode: 0, expectedState: 'running' },
  { output: 'status: running\nextended_status: degraded running', exitCode: 2, expectedState: 'running' },
  { output: 'status: not run', exitCode: 0, expectedState: 'not-started' },
  { output: 'status: done', exitCode: 0, expectedState: 'done' },
  { output: 'status: done', exitCode: 2, expectedState: 'degraded' },
  { output: 'status: error', exitCode: 1, expectedState: 'failed' },
  { output: 'status: disabled', exitCode: 0, expectedState: 'disabled' },
  { output: 'a warning\n{\n "status": "done", "errors": []\n}', exitCode: 0, expectedState: 'done' },
  { output: '{"status": "done", "extended_status": "degraded done"}', exitCode: 0, expectedState: 'degraded' },
  { output: '{"status": "error", "extended_status": "error - running"}', exitCode: 1, expectedState: 'failed' },
  { output: '{"status": 7, "errors": 7}', exitCode: 0, expectedState: undefined },
  { output: 'Traceback', exitCode: 1, expectedState: undefined },
])(
  'parses the status output $output with exit code $exitCode as $expectedState',
  ({ output, exitCode, expectedState }) => {
    expect(parseSections({ status: output, exit: String(exitCode) })?.state).toBe(expectedState);
  },
);

test('the state is running until there is a result, including between stages', () => {
  expect(parseSections({ status: buildStatusJson() })).toEqual({ state: 'running' });
  expect(parseFinishedRun({})).toEqual({ state: 'done' });
  expect(parseSections({ status: buildStatusJson({}, 'modules-final'), log: MODULE_START_LINE })).toEqual({
    state: 'running',
    stage: 'modules-final',
    module: 'package_update_upgrade_install',
  });
  expect(parseSections({ mark: 'killed', status: buildStatusJson({}, 'modules-final') })?.state).toBe('failed');
});

test('names a failed script, and quotes its error if the output log is readable', () => {
  const failedRun = { state: 'failed', stage: 'modules-final', module: 'scripts_user', script: 'part-001' };
  expect(parseFinishedRun({ errors: [SCRIPT_ERROR] })).toEqual(failedRun);
  expect(parseFinishedRun({ errors: [SCRIPT_ERROR] }, { output: FAILED_OUTPUT_LINES.join('\n') })).toEqual({
    ...failedRun,
    line: 'part-001: line 4: yum: command not found',
  });
});

test('does not quote an error after which the script continued', () => {
  const output = FAILED_OUTPUT_LINES.toSpliced(3, 0, ...Array(9).fill('going on')).join('\n');
  expect(parseFinishedRun({ errors: [SCRIPT_ERROR] }, { output })?.line).toBeUndefined();
});

test.each([
  [
    {
      errors: [
        `('bootcmd', ProcessExecutionError("Unexpected error while running command.\\nCommand: ['${SECRET}']"))`,
      ],
    },
  ],
  [{ errors: [`('users_groups', ValueError("Bad entry '${SECRET}'"))`] }],
  [{ recoverable_errors: { WARNING: [`Failed loading yaml blob. Invalid format at line 4 column 1: "${SECRET}"`] } }],
  [{ recoverable_errors: { WARNING: [`Unhandled non-multipart (text/x-not-multipart) userdata: 'b'${SECRET}'...'`] } }],
])("truncates cloud-init's message where it quotes user data: %j", (finalStage) => {
  const run = parseFinishedRun(finalStage);
  expect(run?.line).toMatch(/(running command|Bad entry|line 4 column 1|userdata)$/);
  expect(JSON.stringify(run)).not.toContain(SECRET);
});

test('distinguishes deprecations from warnings', () => {
  expect(parseFinishedRun({ recoverable_errors: { DEPRECATED: ['old'] } })?.onlyDeprecations).toBe(true);
  expect(parseFinishedRun({ recoverable_errors: { DEPRECATED: ['old'], WARNING: ['bad'] } })).toEqual({
    state: 'degraded',
    line: 'bad',
  });
});
