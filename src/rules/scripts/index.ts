import { defineFinding, defineFindings, type RawFinding } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import { applyProvisioningState } from '../../engine/rule-context.ts';
import { createMissingFact, type Missing } from '../../model/fact.ts';
import type { ScriptFileIssue, ScriptIssue, UnreadScript } from '../../model/scripts.ts';
import type { ToolTerms } from '../../model/tool-terms.ts';
import { filterPreferred } from '../../util/collections.ts';
import { evaluateInternetEgress } from '../network/internet-egress.ts';
import { checkProvisionerLockouts } from '../user-data/lockouts/index.ts';
import { listRemoteCodeAssumptions, remoteCodeAssumptions } from '../user-data/remote-code.ts';
import { scriptCommandFindings } from './commands.ts';
import { scriptFileFindings } from './files.ts';

const UNREAD_REASONS: Record<UnreadScript['cause'], string> = {
  size: 'it is larger than 256 KiB',
  syntax: 'it cannot be parsed, or is nested too deeply',
  calls: 'the preceding scripts exceed the limit on script calls or commands',
};

const findings = defineFindings({
  'script-unread': defineFinding<UnreadScript>({
    layer: 'script',
    severity: 'note',
    metadata: { isSkippedCheck: true },
    formatSummary: ({ name }) => `Did not analyze ${name}.`,
    formatMessage: ({ name, cause }) => `Cannot analyze ${name}: ${UNREAD_REASONS[cause]}.`,
  }),
});

/** A script that cannot be parsed is opaque. The user can bring any other within the limits. */
function toMissingFact({ name, cause }: UnreadScript): Missing {
  return createMissingFact(UNREAD_REASONS[cause], cause === 'syntax' ? undefined : { kind: 'limit', name });
}

function isFileIssue(issue: ScriptIssue): issue is ScriptFileIssue {
  return issue.code in scriptFileFindings.definitions;
}

function toFinding(issue: ScriptIssue, terms: ToolTerms | undefined): RawFinding {
  const details = { severity: issue.isFatal ? 'error' : 'warning', terms } as const;
  return isFileIssue(issue)
    ? scriptFileFindings.createFromIssue(issue, details)
    : scriptCommandFindings.createFromIssue(issue, details);
}

/** Checks what the provisioners of a connection do after they log in. */
export const scriptsRule = defineRule({
  scope: 'target',
  modes: ['preflight'],
  findings: [findings, remoteCodeAssumptions, scriptCommandFindings, scriptFileFindings],
  evaluate(context) {
    const { target, iac } = context;
    const {
      issues = [],
      egressRequirements = [],
      priorChanges = [],
      unreadScripts = [],
    } = iac?.scripts?.[target.id] ?? {};
    const rawFindings = [
      ...checkProvisionerLockouts(priorChanges, context),
      ...issues.map((issue) => toFinding(issue, iac?.tool?.terms)),
    ];
    const [mostSevereFinding] = filterPreferred(rawFindings, ({ severity }) => severity === 'error');
    const status = mostSevereFinding?.severity === 'error' ? 'fail' : 'warn';
    const notes = unreadScripts.map((script) =>
      findings.create('script-unread', script, { location: script.location, missingFact: toMissingFact(script) }),
    );
    const primaryFinding = mostSevereFinding ?? notes[0];
    return {
      findings: [
        ...rawFindings,
        ...notes,
        ...listRemoteCodeAssumptions(egressRequirements, 'script'),
        ...evaluateInternetEgress(
          applyProvisioningState(context, target.connection?.provisioningState),
          egressRequirements,
        ),
      ],
      steps: primaryFinding
        ? [
            {
              layer: 'script',
              title: 'Scripts',
              status: mostSevereFinding ? status : 'skipped',
              summary: primaryFinding.summary,
            },
          ]
        : [],
    };
  },
});
