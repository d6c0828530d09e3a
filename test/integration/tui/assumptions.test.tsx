import { expect, test } from 'vitest';
import { formatLine } from '../../../src/reporters/line.ts';
import { formatTargetAssumptions, Summary } from '../../../src/tui/findings.tsx';
import { buildBlockedReport } from '../../support/sample-report.ts';
import { renderScreen } from './render-screen.tsx';

const assumptions = [
  { code: 'opaque', message: 'For all targets.' },
  { code: 'opaque', message: 'For two targets.', target: 'a', otherTargets: ['b'] },
  { code: 'opaque', message: 'For another target.', target: 'c' },
];
const report = { ...buildBlockedReport(), assumptions };

test('the summary shows the first assumption and their count', async () => {
  await renderScreen(<Summary report={report} />).expectFrame(/FAIL.*Assumption 1 of 3: For all targets\./s);
});

test("a target's detail lists only the assumptions that apply to it", () => {
  const lines = formatTargetAssumptions(report, 'b', 80).map((line) => formatLine(line, false));
  expect(lines).toEqual(['Assumptions', '  - For all targets.', '  - For two targets.']);
});
