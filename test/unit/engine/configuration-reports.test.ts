import { expect, test } from 'vitest';
import { mergeConfigurationReports } from '../../../src/engine/provisioning/configurations.ts';
import { diagnose } from '../../../src/rules/index.ts';
import { buildHealthyEvidence } from '../../support/evidence.ts';

test("the merged report rebases the file in a setting's origin", () => {
  const report = diagnose(buildHealthyEvidence());
  report.targets[0]!.context = { user: { value: 'ubuntu', origin: '../modules/main.tf:53' } };
  const rebaseText = (text: string) => text.replace('../', '');
  const { targets } = mergeConfigurationReports([{ path: 'dev', report, rebaseText, rebaseFile: (item) => item }]);
  expect(targets[0]!.context).toEqual({ user: { value: 'ubuntu', origin: 'modules/main.tf:53' } });
});
