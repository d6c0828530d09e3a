import { useApp } from 'ink';
import { use, useEffect, useEffectEvent, useState } from 'react';
import type { MaskedReport } from '../../model/masked-report.ts';
import { FILTER_LAYERS, type Finding } from '../../model/report.ts';
import { InputError, ignoreInputError } from '../../util/input-error.ts';
import { type Binding, bindKey } from '../components/keymap.tsx';
import { AppContext, useFixEntries, useNotice, useWriteGuard } from '../hooks/app-state.ts';
import { type TaskHooks, useTask } from '../hooks/use-task.ts';
import { type Checks, type DiagnosisProps, hasLoggedIn, type PreparedFix } from './use-checks.ts';

const SSH_ACTIVITY = 'Selecting a path for ssh…';

export interface AccessStatus {
  /** What the running action does. */
  activity?: string;
  /** Why the latest action failed. */
  error?: string;
}

interface Access extends AccessStatus {
  bindings: Binding[];
  /** The plan that awaits confirmation. */
  confirmation?: { report: MaskedReport; onConfirm(durationMs: number | undefined): void; onCancel(): void };
}

/** Decides the footer's hint only. The plan decides what is applied. */
function mayBeApplicable({ severity, layer, fix, byDesign }: Finding): boolean {
  return severity === 'error' && FILTER_LAYERS.includes(layer) && fix !== undefined && !byDesign;
}

/** Binds the keys that apply a fix, undo it and start `ssh`. One such action runs at a time. */
export function useAccess({ source, onOutcome }: DiagnosisProps, checks: Checks): Access {
  const { exit, suspendTerminal } = useApp();
  const { fixStore } = use(AppContext);
  const latestEntry = useFixEntries().findLast(({ sourceName }) => sourceName === source.name);
  const showNotice = useNotice();
  const guardWrite = useWriteGuard();
  const runTask = useTask();
  const [{ activity, error }, setStatus] = useState<AccessStatus>({});
  const [preparedFix, setPreparedFix] = useState<PreparedFix>();
  const [isSshRequested, setSshRequested] = useState(false);
  const [checkedRevision, setCheckedRevision] = useState(fixStore.revision);
  const { result, isRunning } = checks;
  const isOutdated = checkedRevision !== fixStore.revision;

  const runAction = (description: string, action: (hooks: TaskHooks) => Promise<unknown>): void =>
    runTask(async (hooks) => {
      setStatus({ activity: description });
      try {
        await action(hooks);
        setStatus({});
      } catch (actionError) {
        if (!(actionError instanceof InputError)) throw actionError;
        setSshRequested(false);
        setStatus({ error: actionError.message });
      }
    });

  function planFix(): void {
    const prepareFix = result?.prepareFix;
    if (!prepareFix) showNotice('No check has completed yet.');
    else if (!activity) runAction('Planning the fix…', async (hooks) => setPreparedFix(await prepareFix(hooks)));
  }

  function applyFix({ apply }: PreparedFix, durationMs: number | undefined): void {
    setPreparedFix(undefined);
    // Leaving the screen does not cancel the writes: only a completed transaction is known to be revertible.
    runAction('Applying the fix…', ({ ask }) => fixStore.apply(source.name, () => apply({ durationMs, ask })));
  }

  function undoFix(): void {
    if (activity) return;
    if (!latestEntry) {
      showNotice('No fix was applied here. `sshwhy undo --list` shows earlier ones.');
      return;
    }
    runAction('Undoing the fix…', async () => {
      const messages = await fixStore.revert(latestEntry.fix);
      if (messages) showNotice(messages.join(' ') || 'Reverted the fix.');
    });
  }

  const startSsh = useEffectEvent(() => {
    setSshRequested(false);
    const { prepareSsh, findSsh, report } = result ?? {};
    if (!findSsh) return showNotice('No check has completed yet.');
    runAction(SSH_ACTIVITY, async (hooks) => {
      // The check's own login cannot be repeated if its key is in no file. The search then provides one.
      const repeatLogin = hasLoggedIn(report) ? await prepareSsh?.().catch(ignoreInputError) : undefined;
      const runSsh = repeatLogin ?? (await findSsh(hooks));
      hooks.signal.throwIfAborted();
      checks.stopChecks();
      fixStore.pauseExpiry();
      // The terminal cannot return to the TUI, so any failure from here on exits.
      await suspendTerminal(async () => {
        const sshStatus = await runSsh();
        onOutcome?.({ report, sshStatus });
      }).then(() => exit(), exit);
    });
  });
  const checkAgain = useEffectEvent(() => {
    setCheckedRevision(fixStore.revision);
    checks.startCheck(undefined, latestEntry !== undefined);
  });
  useEffect(() => {
    if (isOutdated) checkAgain();
  }, [isOutdated]);

  // `s` may be pressed while a fix is applied or checked. It then takes effect afterwards.
  const isLoginKnown = !isOutdated && !isRunning;
  const canStartSsh = isSshRequested && !activity && !preparedFix && isLoginKnown;
  useEffect(() => {
    if (canStartSsh) startSsh();
  }, [canStartSsh]);
  function requestSsh(): void {
    if (activity === SSH_ACTIVITY) return;
    setSshRequested(true);
    if (activity || !isLoginKnown) showNotice('ssh starts when the check completes.');
  }

  const findings = result?.report.findings ?? [];
  const sshHint = (hasLoggedIn(result?.report) || findings.some(({ byDesign }) => byDesign)) && 'ssh';
  const bindings = [
    bindKey('a', findings.some(mayBeApplicable) && 'apply fix', 'Apply the fix, after showing its plan', planFix),
    bindKey('s', sshHint, 'Start ssh by whichever path works', requestSsh),
    bindKey('z', latestEntry && 'undo', 'Undo the fix that was applied here', guardWrite(undoFix)),
  ];
  const cancelPlan = (): void => {
    setPreparedFix(undefined);
    setSshRequested(false);
  };
  return {
    activity,
    error,
    bindings: source.collectedAt === undefined ? bindings : [],
    confirmation: preparedFix && {
      report: preparedFix.report,
      onConfirm: (durationMs) => applyFix(preparedFix, durationMs),
      onCancel: cancelPlan,
    },
  };
}
