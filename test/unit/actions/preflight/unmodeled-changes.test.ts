import { buildInstance, buildProvisioner } from '../../../support/preflight.ts';
import {
  buildExclusiveRules,
  buildImportBlock,
  buildIngressRule,
  buildLocalExec,
  buildRemovedBlock,
  definePreflightTests,
  formatJson,
  INSTANCE_WITH_EMPTY_SECURITY_GROUP,
  WEB_INSTANCE,
} from '../../../support/preflight-cases.ts';

const buildInstanceRunningAtBoot = (command: string, extraArguments = '') =>
  buildInstance('other', `${extraArguments}\nuser_data = "#!/bin/sh\\n${command}"`);
const SECURITY_GROUP_ID = '${aws_security_group.bare.id}';
const PRIVATE_IP_INSTANCE = buildInstance('web', buildProvisioner('self.private_ip'));

definePreflightTests('changes outside the model affect the verdict only if they can affect the path', [
  {
    name: 'passes when local-exec adds a rule and another rule already allows SSH',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildLocalExec(`aws ec2 authorize-security-group-ingress --group-id ${SECURITY_GROUP_ID} --port 80`),
    expected: ['ok'],
  },
  {
    name: 'passes when local-exec revokes only egress rules',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildLocalExec(`aws ec2 revoke-security-group-egress --group-id ${SECURITY_GROUP_ID}`),
    expected: ['ok'],
  },
  {
    name: 'reports a blocked port when local-exec adds only egress rules',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildLocalExec(`aws ec2 authorize-security-group-egress --group-id ${SECURITY_GROUP_ID}`),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'reports a blocked port when local-exec can only revoke ingress rules',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildLocalExec(`aws ec2 revoke-security-group-ingress --group-id ${SECURITY_GROUP_ID}`),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'reports a blocked port when associate-address follows a mention of the security group',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildLocalExec(`echo ${SECURITY_GROUP_ID} && aws ec2 associate-address --allocation-id x`),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes when a security group command follows a mention of the subnet',
    configuration:
      WEB_INSTANCE +
      buildLocalExec(
        'echo ${aws_subnet.front.id} ${aws_route_table.front.id} && aws ec2 authorize-security-group-ingress --group-id x',
      ),
    expected: ['ok'],
  },
  {
    name: 'ignores an AWS CLI command in a comment',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildInstanceRunningAtBoot(`# aws ec2 revoke-security-group-ingress --group-id ${SECURITY_GROUP_ID}`),
    expected: ['ok'],
  },
  {
    name: 'reports a blocked port when local-exec only disassociates an Elastic IP',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildLocalExec(`aws ec2 disassociate-address && echo ${SECURITY_GROUP_ID}`),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes when user data disables the source/destination check',
    configuration: buildInstance(
      'web',
      `user_data = "#!/bin/sh\\naws ec2 modify-network-interface-attribute --no-source-dest-check # \${aws_subnet.front.id}"\n${buildProvisioner()}`,
    ),
    expected: ['ok'],
  },
  {
    name: 'passes when user data replaces a route in another route table',
    configuration: `
      ${WEB_INSTANCE}
      resource "aws_route_table" "back" {
        vpc_id = aws_vpc.main.id
      }
      ${buildInstanceRunningAtBoot('aws ec2 replace-route --route-table-id ${aws_route_table.back.id}')}
    `,
    expected: ['ok'],
  },
  {
    name: "is unknown when user data replaces a route in the subnet's route table",
    configuration:
      WEB_INSTANCE + buildInstanceRunningAtBoot('aws ec2 replace-route --route-table-id ${aws_route_table.front.id}'),
    expected: ['unknown', 'warning route-unknown'],
  },
  {
    name: 'passes with an imported key pair',
    configuration: WEB_INSTANCE + buildImportBlock('aws_key_pair.deploy'),
    expected: ['ok'],
  },
  {
    name: 'passes with an imported security group whose declared rule allows SSH',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule() + buildImportBlock('aws_security_group.bare'),
    expected: ['ok'],
  },
  {
    name: 'reports a blocked port despite an imported S3 bucket',
    configuration: `
      ${INSTANCE_WITH_EMPTY_SECURITY_GROUP}
      resource "aws_s3_bucket" "logs" {}
      ${buildImportBlock('aws_s3_bucket.logs')}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes with an imported route table whose route is declared',
    configuration: WEB_INSTANCE + buildImportBlock('aws_route_table.front'),
    expected: ['ok'],
  },
  {
    name: 'is unknown with an imported VPC, whose network ACL may deny traffic',
    configuration: WEB_INSTANCE + buildImportBlock('aws_vpc.main'),
    expected: ['unknown', 'warning nacl-unknown'],
  },
  {
    name: 'reports a blocked port when another for_each instance is imported',
    configuration: `
      resource "aws_security_group" "bare" {
        for_each = toset(["old", "new"])
        vpc_id = aws_vpc.main.id
      }
      ${buildInstance('web', buildProvisioner(), '[aws_security_group.bare["new"].id]')}
      ${buildImportBlock('aws_security_group.bare["old"]')}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown when the attached for_each instance is imported',
    configuration: `
      resource "aws_security_group" "bare" {
        for_each = toset(["old", "new"])
        vpc_id = aws_vpc.main.id
      }
      ${buildInstance('web', buildProvisioner(), '[aws_security_group.bare["old"].id]')}
      ${buildImportBlock('aws_security_group.bare["old"]')}
    `,
    expected: ['unknown', 'warning security-group-unknown'],
  },
  {
    name: 'is unknown when a JSON file imports the security group',
    configuration: INSTANCE_WITH_EMPTY_SECURITY_GROUP,
    expected: ['unknown', 'warning security-group-unknown'],
    files: { 'import.tf.json': formatJson({ import: [{ to: 'aws_security_group.bare', id: 'x' }] }) },
  },
  {
    name: 'reports a blocked port when a removed block keeps an egress rule',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildRemovedBlock('aws_vpc_security_group_egress_rule.old', false),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'passes when a removed block keeps a route and the required route is declared',
    configuration: WEB_INSTANCE + buildRemovedBlock('aws_route.old', false),
    expected: ['ok'],
  },
  {
    name: 'passes with an overlay network and a public IP',
    configuration: buildInstanceRunningAtBoot('tailscale up') + WEB_INSTANCE,
    expected: ['ok'],
  },
  {
    name: 'reports a blocked port despite an overlay network',
    configuration: buildInstanceRunningAtBoot('tailscale up') + INSTANCE_WITH_EMPTY_SECURITY_GROUP,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'ignores an overlay network that is only mentioned in a comment',
    configuration: PRIVATE_IP_INSTANCE + buildInstanceRunningAtBoot('# wireguard comes later\\ntrue'),
    expected: ['fail', 'error private-host-from-outside'],
  },
  {
    name: 'passes with an uninstalled module that has no inputs',
    configuration: `
      ${WEB_INSTANCE}
      module "logs" {
        source = "terraform-aws-modules/s3-bucket/aws"
      }
    `,
    expected: ['ok'],
  },
  {
    name: "passes when the exclusive rule list contains the SSH rule's security_group_rule_id",
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule() +
      buildExclusiveRules('aws_vpc_security_group_ingress_rule.ssh.security_group_rule_id'),
    expected: ['ok'],
  },
  {
    name: 'reports a blocked port when the exclusive rule list omits a rule for another source',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP + buildIngressRule('cidr_ipv4 = "10.0.0.0/8"') + buildExclusiveRules(''),
    expected: ['fail', 'error security-group-blocks'],
  },
]);
