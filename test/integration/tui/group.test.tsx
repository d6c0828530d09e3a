import { expect, test } from 'vitest';
import { createLiveSource } from '../../../src/tui/diagnosis/index.tsx';
import type { DiagnosisOutcome } from '../../../src/tui/diagnosis/use-checks.ts';
import { TargetScreen } from '../../../src/tui/group/index.tsx';
import { getInstanceId, startInstanceGroup } from '../../support/instance-group.ts';
import { KEYS } from '../../support/render-tui.ts';
import { renderScreen } from './render-screen.tsx';

test('a group opens as a table, whose rows open one instance without changing the outcome', async () => {
  const { request, server } = await startInstanceGroup(2);
  const createSource = (member?: string) => createLiveSource({ ...request, member });
  const outcomes: DiagnosisOutcome[] = [];
  const { press, expectFrame } = renderScreen(
    <TargetScreen
      source={createSource()}
      selectMember={createSource}
      onOutcome={(outcome) => outcomes.push(outcome)}
    />,
  );
  await expectFrame(new RegExp(`Instances.*${getInstanceId(0)}.*${getInstanceId(1)}`, 's'));
  expect(server.log.logins).toHaveLength(2);
  await press(KEYS.down, KEYS.enter);
  await expectFrame(new RegExp(`${getInstanceId(1)}.*SSH works.*Path`, 's'));
  expect(server.log.logins).toHaveLength(3);
  expect(outcomes.at(-1)?.report?.targets).toHaveLength(2);
});
