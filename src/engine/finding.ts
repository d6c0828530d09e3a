import type { Assignment } from '../model/assignment.ts';
import type { NetworkChange } from '../model/change.ts';
import type { Missing } from '../model/fact.ts';
import type { SourceLocation } from '../model/network.ts';
import type { PortSet } from '../model/ports.ts';
import type { Layer, Severity, StepStatus } from '../model/report.ts';
import { TERRAFORM_TERMS, type ToolTerms } from '../model/tool-terms.ts';

/** Either changes to AWS, which are checked by simulation, or a manual fix with its own commands, which is not. */
export type FixProposal =
  | { summary: string; changes: NetworkChange[]; impact?: string }
  | {
      summary: string;
      commands: string[];
      terraform?: string;
      user?: string;
      verified?: boolean;
      assignment?: Assignment;
    };

/** The properties of a code that the engine reads. A finding copies them from its definition. */
interface FindingMetadata {
  /** The summary names the jump host, so it needs no prefix when a jump host is the target. */
  namesJumpHost?: true;
  /** It only follows from a failure at an earlier jump host, so it is omitted when that failure is reported. */
  isConsequence?: true;
  /** The tool rejects the configuration before any provisioner runs, so `on_failure` does not apply. */
  isValidationError?: true;
  /** The internet can reach the instance. A scan counts such instances in its summary. */
  isExposure?: true;
  /** As a note, it is listed in `Report.assumptions` instead of the findings. See `defineAssumption`. */
  isAssumption?: true;
  /**
   * A note that a check did not run for lack of `missingFact`. The engine makes it undecided if the user can supply
   * that fact, and otherwise adds it to `Report.assumptions`.
   */
  isSkippedCheck?: true;
  /** The summary already says how to supply `missingFact`, so the engine does not replace it. */
  namesMissingInput?: true;
  /** The code under which the same problem appears in a fix simulation, if it differs from this one. */
  simulatedCode?: string;
}

/** A finding as a rule returns it, before its fix is simulated and formatted. */
export interface RawFinding extends FindingMetadata {
  code: string;
  /** The arguments from which `summary` and `message` were formatted. */
  args?: unknown;
  layer: Layer;
  severity: RawSeverity;
  summary: string;
  message: string;
  resource?: string;
  location?: SourceLocation;
  fix?: FixProposal;
  /** The fact whose absence leaves the finding undecided. */
  missingFact?: Missing;
  /** Replaces `summary` in the heading that a scan gives to all the instances with this finding. */
  fleetSummary?: string;
  /** See `Finding.byDesign`. */
  byDesign?: true;
  /** See `Finding.inspectCommand`. */
  inspectCommand?: string;
  /** See `Finding.connectCommand`. */
  connectCommand?: string;
  /** The caller's ephemeral ports to which return traffic is dropped, when only some are. */
  closedPorts?: PortSet;
  /** Verifies a fix, for a finding that is not about the SSH connection. */
  isResolvedBy?: (changes: NetworkChange[]) => boolean;
  /** Set when the user data finding at the same line is the cause. Derives this finding's fix from `causeFix`. */
  deriveFix?: (causeFix: FixProposal) => FixProposal;
}

/** `undecided` is a warning that makes the verdict `unknown`. */
type RawSeverity = Severity | 'undecided';

/** The metadata and messages of one finding code. Its page is `docs/findings/CODE.md`. */
export interface FindingDefinition<Args = never> {
  layer: Layer;
  severity: RawSeverity;
  metadata?: FindingMetadata;
  /** Formats one short sentence, which is the report's headline when this finding is the root cause. */
  formatSummary: (args: Args, tool: ToolTerms) => string;
  formatMessage: (args: Args, tool: ToolTerms) => string;
  /** Overrides `severity` when it depends on `args`. */
  getSeverity?: (args: Args) => RawSeverity;
  /** Creates a fix that depends only on `args`. */
  createFix?: (args: Args, tool: ToolTerms) => FixProposal;
}

/** A defect that a parser or an adapter detected. Its other fields are the arguments of the definition of `code`. */
interface Issue {
  code: string;
  location: SourceLocation;
  resource?: string;
}

/** One definition for each code of the union `Issues`, so that a detector's new code does not compile without one. */
export type IssueDefinitions<Issues extends Issue> = {
  [Code in Issues['code']]: FindingDefinition<Issues & { code: Code }>;
};

type FindingDefinitions = Record<string, FindingDefinition>;

/** The argument type that the formatters of `Definition` declare. */
type FindingArgs<Definition> = Definition extends FindingDefinition<infer Args> ? Args : never;

export type FindingDetails = Partial<
  Pick<RawFinding, 'severity' | 'resource' | 'location' | 'fix' | 'missingFact' | 'fleetSummary'>
> & {
  /** The terms of the tool that the messages refer to. Defaults to Terraform's. */
  terms?: ToolTerms;
};

export interface FindingSet {
  definitions: FindingDefinitions;
}

interface FindingFactory<Definitions extends FindingDefinitions> extends FindingSet {
  definitions: Definitions;
  /** Creates a finding with `code`, formatting its messages from `args`. `details` override the definition. */
  create<Code extends keyof Definitions & string>(
    code: Code,
    args: FindingArgs<Definitions[Code]>,
    details?: FindingDetails,
  ): RawFinding;
  /** Creates the finding for `issue.code`, with the `location` and `resource` of `issue`. */
  createFromIssue(issue: Issue & FindingArgs<Definitions[keyof Definitions]>, details?: FindingDetails): RawFinding;
}

/** Declares the `Args` of both formatters of `definition` at once. */
export function defineFinding<Args>(definition: FindingDefinition<Args>): FindingDefinition<Args> {
  return definition;
}

/**
 * Defines an entry of `Report.assumptions`. A rule creates and returns it like a finding. Equal messages are listed
 * once, so `formatMessage` names the opaque thing, not the target.
 */
export function defineAssumption<Args>(
  definition: Pick<FindingDefinition<Args>, 'layer' | 'formatMessage'>,
): FindingDefinition<Args> {
  return { ...definition, severity: 'note', metadata: { isAssumption: true }, formatSummary: definition.formatMessage };
}

/** Returns a factory for the codes in `definitions`. An unknown code or a missing argument does not compile. */
export function defineFindings<Definitions extends FindingDefinitions>(
  definitions: Definitions,
): FindingFactory<Definitions> {
  function create(
    code: string,
    args: unknown,
    { terms = TERRAFORM_TERMS, ...details }: FindingDetails = {},
  ): RawFinding {
    const definition = definitions[code] as FindingDefinition<unknown>;
    return {
      code,
      args,
      ...definition.metadata,
      layer: definition.layer,
      severity: definition.getSeverity?.(args) ?? definition.severity,
      summary: definition.formatSummary(args, terms),
      message: definition.formatMessage(args, terms),
      ...(definition.createFix && { fix: definition.createFix(args, terms) }),
      ...details,
    };
  }
  function createFromIssue(issue: Issue, details?: FindingDetails): RawFinding {
    const { code, location, resource } = issue;
    return create(code, issue, { location, ...(resource && { resource }), ...details });
  }
  return { definitions, create, createFromIssue };
}

/** Creates a text-only fix from `summary`, with an optional `terraform` snippet and `assignment` that implement it. */
export function createManualFix(summary: string, terraform?: string, assignment?: Assignment): FixProposal {
  return { summary, commands: [], ...(terraform && { terraform }), ...(assignment && { assignment }) };
}

export function listChanges(proposal: FixProposal | undefined): NetworkChange[] {
  return proposal && 'changes' in proposal ? proposal.changes : [];
}

/** Returns the status of a step with `rawFindings`, or `undefined` if they are all notes. */
export function getStepStatus(rawFindings: RawFinding[]): StepStatus | undefined {
  const hasSeverity = (expectedSeverity: RawFinding['severity']): boolean =>
    rawFindings.some(({ severity }) => severity === expectedSeverity);
  if (hasSeverity('error')) return 'fail';
  if (hasSeverity('undecided')) return 'unknown';
  return hasSeverity('warning') ? 'warn' : undefined;
}
