import type { ApiCall } from '../../../model/api-call.ts';
import type { NetworkChange } from '../../../model/change.ts';
import type { Network, ResourceId } from '../../../model/network.ts';
import type { RuleContext } from '../../rule-context.ts';
import type { TerraformWriter } from '../terraform-writer.ts';

export type ChangeOfKind<Kind extends NetworkChange['kind']> = NetworkChange & { kind: Kind };

interface CallContext {
  /** The network before the change. */
  network: Network;
  /** The description of a new security group rule. */
  description?: string;
}

/** Everything that depends on the kind of a change. */
export interface ChangeDefinition<Kind extends NetworkChange['kind']> {
  /** Returns the ID of the resource that `change` modifies. */
  getResourceId(change: ChangeOfKind<Kind>, context: RuleContext): ResourceId;
  /** Returns a changed copy of `network`. A change that AWS would reject has no effect, so its fix is not verified. */
  simulate(network: Network, change: ChangeOfKind<Kind>): Network;
  /** Absent for a change that exists only in a configuration. */
  listCalls?(change: ChangeOfKind<Kind>, context: CallContext): ApiCall[];
  /** Lists the calls that revert `listCalls`. Absent, or returns `undefined`, if the old state cannot be restored. */
  listUndoCalls?(change: ChangeOfKind<Kind>, context: CallContext): ApiCall[] | undefined;
  formatHcl(change: ChangeOfKind<Kind>, writer: TerraformWriter, context: RuleContext): string;
}
