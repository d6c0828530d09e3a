// Format 1 of a journal file. A change that an earlier version would misread needs a new format number.
import * as v from 'valibot';

export const JOURNAL_FORMAT = 1;

const integer = v.pipe(v.number(), v.integer());
const time = v.pipe(
  v.string(),
  v.isoTimestamp(),
  v.check((text) => !Number.isNaN(Date.parse(text))),
);
const ports = v.object({ from: integer, to: integer });

const changeSchema = v.variant('kind', [
  v.object({
    kind: v.literal('add-group-rule'),
    securityGroupId: v.string(),
    egress: v.boolean(),
    ports,
    peer: v.object({ kind: v.literal('cidr'), cidr: v.string() }),
  }),
  v.object({
    kind: v.literal('add-acl-rule'),
    aclId: v.string(),
    egress: v.boolean(),
    number: integer,
    ports,
    cidr: v.string(),
  }),
  v.object({
    kind: v.literal('add-route'),
    routeTableId: v.string(),
    cidr: v.string(),
    target: v.object({
      kind: v.picklist([
        'local',
        'internet-gateway',
        'nat-gateway',
        'egress-only-gateway',
        'transit-gateway',
        'peering',
        'vpn-gateway',
        'endpoint',
        'appliance',
        'other',
      ]),
      id: v.string(),
    }),
  }),
]);

const stepSchema = v.object({
  change: changeSchema,
  account: v.string(),
  region: v.pipe(v.string(), v.regex(/^[a-z\d-]+$/)),
  profile: v.optional(v.string()),
  /**
   * - `planned`: nothing was written.
   * - `checking`: the change may exist without a lease, after a dry run (which an emulator performs) or a late write.
   * - `pending`: a write may have been sent, and its result is unknown.
   * - `created`: this fix created the resource.
   * - `joined`: another fix created it, and this one holds a lease on it.
   * - `preexisting`: it was already there, and is never removed.
   * - `reverted`: this fix no longer holds it.
   */
  state: v.picklist(['planned', 'checking', 'pending', 'created', 'joined', 'preexisting', 'reverted']),
});

export const entrySchema = v.object({
  format: v.literal(JOURNAL_FORMAT),
  id: v.string(),
  target: v.string(),
  user: v.string(),
  createdAt: time,
  /** Absent for a permanent fix. */
  expiresAt: v.optional(time),
  steps: v.array(stepSchema),
});

export type JournalEntry = v.InferOutput<typeof entrySchema>;
export type JournalStep = v.InferOutput<typeof stepSchema>;
export type StepState = JournalStep['state'];
