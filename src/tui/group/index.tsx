import { type ReactNode, useRef, useState } from 'react';
import type { ScanHooks } from '../../actions/scan/request.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { TargetReport } from '../../model/report.ts';
import { runApp } from '../app.tsx';
import { DiagnosisScreen } from '../diagnosis/screen.tsx';
import type { DiagnosisOutcome, DiagnosisSource } from '../diagnosis/use-checks.ts';
import { ScanScreen } from '../scan/screen.tsx';

interface TargetScreenProps {
  source: DiagnosisSource;
  /** Returns the source for the row `member` of a group. */
  selectMember(member: string): DiagnosisSource;
  onOutcome(outcome: DiagnosisOutcome): void;
}

/** The diagnosis of `source`, or the table of its hosts once it turns out to be a group. */
export function TargetScreen({ source, selectMember, onOutcome }: TargetScreenProps): ReactNode {
  const [firstReport, setFirstReport] = useState<MaskedReport>();
  const hasShownFirstReport = useRef(false);
  if (!firstReport) {
    const handleOutcome = (outcome: DiagnosisOutcome): void => {
      onOutcome(outcome);
      if (outcome.report?.group !== undefined) setFirstReport(outcome.report);
    };
    return <DiagnosisScreen source={source} onOutcome={handleOutcome} />;
  }
  const checkGroup = async ({ signal = new AbortController().signal, ask }: ScanHooks): Promise<MaskedReport> => {
    if (!hasShownFirstReport.current || !ask) {
      hasShownFirstReport.current = true;
      return firstReport;
    }
    return (await source.runCheck({}, { signal, ask, onReport: () => undefined })).report;
  };
  const renderDiagnosis = ({ id }: TargetReport, _shouldProbe: boolean, onBack: () => void): ReactNode => (
    <DiagnosisScreen
      source={selectMember(id)}
      // The exit code is the group's, unless the user starts ssh.
      onOutcome={(outcome) => outcome.sshStatus !== undefined && onOutcome(outcome)}
      onBack={onBack}
    />
  );
  return (
    <ScanScreen
      title={source.name}
      runScan={checkGroup}
      onReport={(report) => onOutcome({ report })}
      probeMode="always"
      renderDiagnosis={renderDiagnosis}
    />
  );
}

/** Shows `TargetScreen` until the user quits. `createSource` receives the row that was opened, if any. */
export async function runTargetTui(createSource: (member?: string) => DiagnosisSource): Promise<DiagnosisOutcome> {
  const source = createSource();
  const outcome = await runApp<DiagnosisOutcome>((setResult) => (
    <TargetScreen source={source} selectMember={createSource} onOutcome={setResult} />
  ));
  return outcome ?? {};
}
