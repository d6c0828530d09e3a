import { createManualFix, defineFindings, type IssueDefinitions } from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { NetworkIssue } from '../../model/terraform.ts';

const findings = defineFindings<IssueDefinitions<NetworkIssue>>({
  'resource-in-other-region': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ resource, otherResource }) => `${otherResource} and ${resource} are in different regions.`,
    formatMessage: ({ resource, otherResource, region, otherRegion }) =>
      `${resource} is launched in ${region}, but ${otherResource} is in ${otherRegion}. AWS cannot find it, so the launch fails.`,
    createFix: ({ resource, otherResource }) =>
      createManualFix(`Give ${resource} and ${otherResource} the same provider and region.`),
  },
  'group-in-other-vpc': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ resource, securityGroup }) => `${securityGroup} and ${resource} are in different VPCs.`,
    formatMessage: ({ resource, securityGroup, securityGroupVpc, subnetVpc }) =>
      `${securityGroup} is in ${securityGroupVpc}, but the subnet of ${resource} is in ${subnetVpc}. AWS rejects a security group from another VPC.`,
    createFix: ({ resource, securityGroup }) =>
      createManualFix(
        `Set the vpc_id of ${securityGroup}, or the subnet_id of ${resource}, so that both are in the same VPC.`,
      ),
  },
  'group-name-for-id': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ resource }) => `${resource} passes a security group name where an ID is required.`,
    formatMessage: ({ resource, argument, securityGroup, hasSubnet }) =>
      `${argument} of ${resource} contains the name of ${securityGroup}. ${
        hasSubnet
          ? 'With a subnet_id, AWS accepts only security group IDs, so the launch fails.'
          : 'That argument expects IDs: a name is rejected, or appears as a change in every plan.'
      }`,
    getSeverity: ({ hasSubnet }) => (hasSubnet ? 'error' : 'warning'),
    createFix: ({ idExpression }) =>
      createManualFix(
        'List the ID of every security group in vpc_security_group_ids instead.',
        idExpression && `vpc_security_group_ids = [${idExpression}]`,
      ),
  },
  'group-id-for-name': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ resource }) => `${resource} has a security group ID in security_groups.`,
    formatMessage: ({ resource, securityGroup, hasSubnet }) =>
      `security_groups of ${resource} expects names, but contains the ID of ${securityGroup}. ${
        hasSubnet
          ? 'The first apply works, but every later apply replaces the instance.'
          : 'AWS looks for a security group with that name, so the launch fails.'
      }`,
    getSeverity: ({ hasSubnet }) => (hasSubnet ? 'warning' : 'error'),
    createFix: () => createManualFix('Rename security_groups to vpc_security_group_ids.'),
  },
  'rule-duplicate-cidr': {
    layer: 'terraform',
    severity: 'error',
    formatSummary: ({ resource, cidr }) => `${resource} lists ${cidr} more than once.`,
    formatMessage: ({ resource, argument, cidr }) =>
      `${argument} of ${resource} contains ${cidr} more than once. EC2 rejects the whole rule with "The same permission must not appear multiple times".`,
    createFix: ({ argument }) =>
      createManualFix(`Remove the duplicate, or wrap the value of ${argument} in distinct().`),
  },
  'ip-lookup-dual-stack': {
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ resource }) => `${resource} may return an IPv6 address.`,
    formatMessage: ({ host, ruleOwner }) =>
      `${host} returns an IPv6 address to a machine that has IPv6 connectivity. ${ruleOwner} builds an IPv4 CIDR block from the response, so Terraform fails on such a machine.`,
    createFix: () => createManualFix('Use an IPv4-only service, such as ipv4.icanhazip.com or checkip.amazonaws.com.'),
  },
  'inline-and-standalone-rules': {
    layer: 'terraform',
    severity: 'warning',
    formatSummary: ({ owner, entryKind }) => `${owner} has both inline and standalone ${entryKind}.`,
    formatMessage: ({ owner, resource, entryKind }) =>
      `${owner} defines its ${entryKind} inline, and ${resource} adds another. Terraform treats the inline list as complete, so one apply creates ${resource} and the next removes it.`,
    createFix: ({ resource, owner, entryKind }) =>
      createManualFix(
        `Move ${resource} into ${owner} as a block, or define all of its ${entryKind} as separate resources.`,
      ),
  },
});

const REPORT_ORDER = Object.keys(findings.definitions);

/** Reports network resources that pass `terraform validate` and then fail or drift at apply. */
export const networkResourcesRule = defineRule({
  scope: 'configuration',
  findings: [findings],
  evaluate: ({ iac }) =>
    (iac?.terraform?.networkIssues ?? [])
      .toSorted((left, right) => REPORT_ORDER.indexOf(left.code) - REPORT_ORDER.indexOf(right.code))
      .map((issue) => ({ ...findings.createFromIssue(issue), target: issue.resource })),
});
