/** The keys that `sshwhy fix` adds to a report. */
export interface FixReportKeys {
  /** In `fix`: what it changes. After the changes, the other keys describe the second diagnosis. */
  plan?: PlanReport;
  /** In `fix`: the ID that `undo` takes. Absent if nothing was changed or leased. */
  fixId?: string;
}

/** What `sshwhy fix` applies, and what it only prints. */
export interface PlanReport {
  /**
   * `planned`: `changes` were not applied. `applied`: they were. `not-needed`: no rule or route blocks the path.
   * `not-possible`: no additions are known to open the path, so nothing is changed.
   */
  status: 'planned' | 'applied' | 'not-needed' | 'not-possible';
  changes: PlannedChange[];
  /** The findings whose fixes are never applied. */
  manualFixes: ManualFix[];
}

export interface PlannedChange {
  kind: 'add-group-rule' | 'add-acl-rule' | 'add-route';
  /** The ID of the security group, network ACL or route table. */
  resource: string;
  summary: string;
  account?: string;
  region: string;
  profile?: string;
  /** The other resources that the change affects. */
  impact?: string;
  owner?: ResourceOwner;
  /** Another run added it temporarily. This run takes a lease on it, so that it outlasts that run. */
  shared?: true;
}

export interface ManualFix {
  code: string;
  target: string;
  message: string;
  /** Why it is not applied. */
  reason: string;
  summary?: string;
  commands: string[];
}

/** The infrastructure-as-code tool that manages a changed resource. */
export interface ResourceOwner {
  tool: 'terraform' | 'cloudformation';
  /** The Terraform address or the stack name. Absent if only a name, a description or a tag suggests the tool. */
  name?: string;
  /** What the tool's next run does to the change. */
  nextRun: 'removes' | 'keeps' | 'unknown';
  message: string;
}
