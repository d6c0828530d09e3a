import type { ReactNode } from 'react';
import type { LiveRequest } from '../../actions/diagnose/request.ts';
import { listProfileNames, streamInstances } from '../../actions/list-instances.ts';
import type { EvidenceFiles } from '../../actions/pipeline/evidence-files.ts';
import type { SettingOrigin } from '../../model/setting-origin.ts';
import { runApp } from '../app.tsx';
import { createLiveSource } from '../diagnosis/index.tsx';
import { DiagnosisScreen } from '../diagnosis/screen.tsx';
import type { DiagnosisOutcome } from '../diagnosis/use-checks.ts';
import { PickerScreen } from './screen.tsx';

type PickerRequest = Omit<LiveRequest, 'target'>;

interface AccountPickerProps {
  request: PickerRequest;
  renderDiagnosis(request: LiveRequest, onBack: () => void): ReactNode;
}

function getOrigin(value: string | undefined, flagValue: string | undefined): SettingOrigin | undefined {
  return value === flagValue ? undefined : { kind: 'picker' };
}

/** The picker for the AWS account that `request` selects. */
export function AccountPicker({ request, renderDiagnosis }: AccountPickerProps): ReactNode {
  const { region, profile, env } = request;
  return (
    <PickerScreen
      initialScope={{ region, profile }}
      listInstances={(scope, hooks) => streamInstances(scope, env, hooks)}
      listProfiles={() => listProfileNames(env)}
      renderDiagnosis={(target, scope, onBack) => {
        const origins = { region: getOrigin(scope.region, region), profile: getOrigin(scope.profile, profile) };
        return renderDiagnosis({ ...request, ...scope, origins, target }, onBack);
      }}
    />
  );
}

/** Shows the picker until the user quits, and returns the outcome of the last diagnosis. */
export async function runPickerTui(request: PickerRequest, files: EvidenceFiles): Promise<DiagnosisOutcome> {
  const outcome = await runApp<DiagnosisOutcome>((setResult) => (
    <AccountPicker
      request={request}
      renderDiagnosis={(targetRequest, onBack) => (
        <DiagnosisScreen source={createLiveSource(targetRequest, files)} onOutcome={setResult} onBack={onBack} />
      )}
    />
  ));
  return outcome ?? {};
}
