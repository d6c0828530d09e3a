// The SDK commands of `fix` and `undo`. No other module may import a mutating EC2 command.
export {
  AuthorizeSecurityGroupEgressCommand as AuthorizeSecurityGroupEgress,
  AuthorizeSecurityGroupIngressCommand as AuthorizeSecurityGroupIngress,
  CreateNetworkAclEntryCommand as CreateNetworkAclEntry,
  CreateRouteCommand as CreateRoute,
  CreateTagsCommand as CreateTags,
  DeleteNetworkAclEntryCommand as DeleteNetworkAclEntry,
  DeleteRouteCommand as DeleteRoute,
  DeleteTagsCommand as DeleteTags,
  DescribeNetworkAclsCommand as DescribeNetworkAcls,
  DescribeRouteTablesCommand as DescribeRouteTables,
  DescribeSecurityGroupRulesCommand as DescribeSecurityGroupRules,
  RevokeSecurityGroupEgressCommand as RevokeSecurityGroupEgress,
  RevokeSecurityGroupIngressCommand as RevokeSecurityGroupIngress,
  UpdateSecurityGroupRuleDescriptionsEgressCommand as UpdateSecurityGroupRuleDescriptionsEgress,
  UpdateSecurityGroupRuleDescriptionsIngressCommand as UpdateSecurityGroupRuleDescriptionsIngress,
} from '@aws-sdk/client-ec2';
