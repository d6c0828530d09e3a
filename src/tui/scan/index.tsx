import type { ReactNode } from 'react';
import type { LiveRequest } from '../../actions/diagnose/request.ts';
import type { ScanHooks, ScanRequest } from '../../actions/scan/request.ts';
import type { OpenSnapshot } from '../../actions/snapshot.ts';
import { DEFAULT_TIMEOUT_MS } from '../../model/defaults.ts';
import type { MaskedReport } from '../../model/masked-report.ts';
import type { TargetReport } from '../../model/report.ts';
import { runApp } from '../app.tsx';
import { createLiveSource } from '../diagnosis/index.tsx';
import { DiagnosisScreen } from '../diagnosis/screen.tsx';
import type { DiagnosisSource } from '../diagnosis/use-checks.ts';
import { ScanScreen } from './screen.tsx';

/** Builds the request that diagnoses one target of the scan `request`. */
export function buildRowRequest(
  request: ScanRequest,
  { id, context, path }: TargetReport,
  probe: boolean,
): LiveRequest {
  const { user, identities, port, source, env, ignore } = request;
  return {
    ...{ target: id, user, identities, port, source, env, probe, ignore },
    // Only the rows of jump hosts have a path.
    jump: path.length === 0 ? request.jump : undefined,
    region: context.region?.value,
    profile: request.profiles.length > 0 ? context.profile?.value : undefined,
    origins: {
      region: context.region && { kind: 'formatted', name: context.region.origin },
      profile: context.profile && { kind: 'formatted', name: context.profile.origin },
    },
    // A scan's direct probe ignores ssh_config, and the diagnosis must reproduce its result.
    sshConfig: request.probe && request.jump === undefined ? 'none' : undefined,
    // The scan's timeout is for the whole fleet.
    timeoutMs: Math.min(request.timeoutMs, DEFAULT_TIMEOUT_MS),
  };
}

/** Creates a source that diagnoses `target` from `snapshot`, without opening a socket. */
function createSnapshotSource(snapshot: OpenSnapshot, request: ScanRequest, target: string): DiagnosisSource {
  const { port, ignore } = request;
  return {
    name: target,
    collectedAt: snapshot.savedAt,
    runCheck: ({ user, source = request.source }) =>
      snapshot.diagnose({ target, user, source, port, ignore, probe: true }, { omitOverrideNote: true }),
  };
}

/** Shows the scan until the user quits. Returns the last report, or `undefined` if no scan completed. */
export function runScanTui(request: ScanRequest): Promise<MaskedReport | undefined> {
  const snapshotPath = request.snapshot;
  let snapshot: OpenSnapshot | undefined;
  const runScan = async (hooks: ScanHooks): Promise<MaskedReport> => {
    const report = await (await import('../../actions/scan/index.ts')).scanFleet(request, hooks);
    if (snapshotPath) snapshot = await (await import('../../actions/snapshot.ts')).openSnapshot(snapshotPath);
    return report;
  };
  const renderDiagnosis = (target: TargetReport, shouldProbe: boolean, onBack: () => void): ReactNode => {
    const source = snapshot
      ? createSnapshotSource(snapshot, request, target.id)
      : createLiveSource(buildRowRequest(request, target, shouldProbe));
    return <DiagnosisScreen source={source} onBack={onBack} />;
  };
  const probeMode = snapshotPath ? 'never' : request.probe ? 'always' : 'on-request';
  return runApp((setResult) => (
    <ScanScreen runScan={runScan} onReport={setResult} probeMode={probeMode} renderDiagnosis={renderDiagnosis} />
  ));
}
