import { formatRuleDescription } from '../../model/addition.ts';
import type { ApiCall } from '../../model/api-call.ts';
import type { NetworkChange } from '../../model/change.ts';
import type { AwsScope } from '../../model/evidence.ts';
import type { Network } from '../../model/network.ts';
import type { Fix } from '../../model/report.ts';
import type { RuleContext } from '../rule-context.ts';
import { formatAwsCommands } from './aws-cli.ts';
import { getChangeDefinition } from './changes/index.ts';
import { resolveChangeScope } from './scope.ts';

/** The description of a new rule when the evidence names no user, as in a scan or a configuration. */
const ANONYMOUS_DESCRIPTION = 'Suggested by sshwhy';

function getRuleDescription({ target, iac }: RuleContext): string {
  const user = iac?.isPreflight || target.connection ? '' : target.localUser;
  return user ? formatRuleDescription({ user }) : ANONYMOUS_DESCRIPTION;
}

/**
 * Formats the commands that apply `changes` to `network` and, if every change has an inverse, those that revert them.
 * From the first rule removal onward the commands are joined with `&&`, so that nothing is opened unless the removal
 * succeeded. Likewise, the rule is restored only if the later changes were reverted.
 */
export function formatChangeCommands(
  changes: NetworkChange[],
  context: RuleContext,
  scope: AwsScope,
  network: Network,
): Pick<Fix, 'commands' | 'undoCommands'> {
  const callContext = { network, description: getRuleDescription(context) };
  const steps = changes.map((change) => {
    const definition = getChangeDefinition(change);
    const changeScope = resolveChangeScope(change, context, scope);
    const formatCalls = (calls: ApiCall[] | undefined): string[] => formatAwsCommands(calls ?? [], changeScope);
    return {
      commands: formatCalls(definition.listCalls?.(change, callContext)),
      undoCommands: formatCalls(definition.listUndoCalls?.(change, callContext)),
    };
  });
  const removalIndex = changes.findIndex(({ kind }) => kind === 'remove-group-rule');
  const independentSteps = removalIndex < 0 ? steps : steps.slice(0, removalIndex);
  const chainedSteps = steps.slice(independentSteps.length);
  const commands = [
    ...independentSteps.flatMap((step) => step.commands),
    chainedSteps.flatMap((step) => step.commands).join(' && '),
  ].filter(Boolean);
  if (commands.length === 0 || steps.some((step) => step.undoCommands.length === 0)) return { commands };
  const undoCommands = steps.toReversed().flatMap((step) => step.undoCommands);
  return { commands, undoCommands: removalIndex < 0 ? undoCommands : [undoCommands.join(' && ')] };
}
