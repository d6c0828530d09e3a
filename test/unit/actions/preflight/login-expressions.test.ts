// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform's templates

import { expect, test } from 'vitest';
import { buildInstance, buildProvisioner, buildSetupResource, runPreflight } from '../../../support/preflight.ts';
import {
  buildDeferredProvisioner,
  buildIngressRule,
  buildModuleCall,
  buildNodeModule,
  buildNodeModuleCall,
  buildNodeModuleFiles,
  buildOverrideFile,
  buildWebInstance,
  definePreflightTests,
  EMPTY_SECURITY_GROUP,
  formatJson,
  INSTANCE_USING_EMPTY_SECURITY_GROUP,
  INSTANCE_WITH_EMPTY_SECURITY_GROUP,
  NO_PUBLIC_IP_OVERRIDE,
  PRIVATE_SUBNET,
  SSH_SECURITY_GROUP_IDS,
  WEB_INSTANCE,
} from '../../../support/preflight-cases.ts';

const OTHER_KEY = `
  resource "tls_private_key" "other" {
    algorithm = "RSA"
  }
`;
const buildAmiLookup = (owner: string, name: string) => `
  data "aws_ami" "it" {
    owners = ["${owner}"]
    filter {
      name = "name"
      values = ["${name}"]
    }
  }
`;
const OTHER_REGION_PROVIDER = `
  provider "aws" {
    alias = "far"
    region = "us-east-1"
  }
`;
const buildVersionConstraint = (version: string) => `
  terraform {
    required_providers {
      aws = { source = "hashicorp/aws", version = "${version}" }
    }
  }
`;
const MODULE_WITH_ALIAS = `
  terraform {
    required_providers {
      aws = { source = "hashicorp/aws", configuration_aliases = [aws.copy] }
    }
  }
  resource "aws_s3_bucket" "copy" {
    provider = aws.copy
  }
`;
const USERS_TEMPLATE = '#cloud-config\nusers:\n  - name: ops\n    ssh_authorized_keys:\n      - ${key}\n';
const buildInstanceWithUserData = (value: string, user = 'ubuntu', name = 'user_data') =>
  buildInstance('web', `${name} = ${value}\n${buildProvisioner().replace('"ubuntu"', `"${user}"`)}`);
const TEMPLATE_CALL = 'templatefile("users.tftpl", { key = tls_private_key.deploy.public_key_openssh })';
const buildYamlEncodeCall = (users: string) => `"#cloud-config\\n\${yamlencode({ users = [${users}] })}"`;
const OPS_USER = '{ name = "ops", ssh_authorized_keys = [tls_private_key.deploy.public_key_openssh] }';

const buildInstanceRunning = (lines: string) =>
  buildInstance('web', buildProvisioner().replace('inline = ["true"]', lines));
const buildTerraformBlock = (settings: string) => `
  terraform {
    ${settings}
  }
`;

definePreflightTests('login arguments written as Terraform expressions', [
  {
    name: 'resolves the user and key through module inputs',
    configuration: buildNodeModuleCall(),
    expected: ['ok'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'treats a null user as root',
    configuration: buildNodeModuleCall({ user: 'null' }),
    expected: ['fail', 'error connection-user-root'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a wrong user from a map lookup',
    configuration: buildNodeModuleCall({ user: 'lookup({ amazon = "ec2-user" }, "amazon", "ubuntu")' }),
    expected: ['fail', 'error connection-user-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a wrong user in one for_each instance',
    configuration: buildNodeModuleCall({ for_each: 'toset(["ubuntu", "admin"])', user: 'each.key' }),
    expected: ['fail', 'error connection-user-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'accepts the user rocky on Rocky Linux',
    configuration:
      buildAmiLookup('792107900819', 'Rocky-9-EC2-Base-*') +
      buildNodeModuleCall({ ami: 'data.aws_ami.it.id', user: '"rocky"' }),
    expected: ['ok'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'rejects the user ubuntu on Amazon Linux',
    configuration:
      buildAmiLookup('amazon', 'al2023-ami-2023*-x86_64') + buildNodeModuleCall({ ami: 'data.aws_ami.it.image_id' }),
    expected: ['fail', 'error connection-user-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'accepts any user on a custom AMI',
    configuration:
      buildAmiLookup('self', 'golden-*') + buildNodeModuleCall({ ami: 'data.aws_ami.it.id', user: '"deploy"' }),
    expected: ['ok'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'identifies an AMI from a nonsensitive SSM parameter',
    configuration: `
      data "aws_ssm_parameter" "it" {
        name = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
      }
      ${buildNodeModuleCall({ ami: 'nonsensitive(data.aws_ssm_parameter.it.value)' })}
    `,
    expected: ['fail', 'error connection-user-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a generated key that does not match the key pair',
    configuration: OTHER_KEY + buildNodeModuleCall({ key: 'tls_private_key.other.private_key_pem' }),
    expected: ['fail', 'error connection-key-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a mismatched key through trimspace',
    configuration: OTHER_KEY + buildNodeModuleCall({ key: 'trimspace(tls_private_key.other.private_key_openssh)' }),
    expected: ['fail', 'error connection-key-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a public key in private_key',
    configuration: buildNodeModuleCall({ key: 'tls_private_key.deploy.public_key_openssh' }),
    expected: ['fail', 'error connection-key-unreadable'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a file path in private_key',
    configuration: buildNodeModuleCall({ key: 'pathexpand("~/.ssh/id_rsa")' }),
    expected: ['fail', 'error connection-key-unreadable'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports an empty key_name',
    configuration: buildNodeModuleCall({ key_name: '""' }),
    expected: ['fail', 'error connection-no-key-name'],
    files: buildNodeModuleFiles(),
  },
  {
    name: "accepts the key pair's id as key_name",
    configuration: buildNodeModuleCall({ key_name: 'aws_key_pair.deploy.id' }),
    expected: ['ok'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'reports a metadata service that a dynamic block disables',
    configuration: buildNodeModuleCall(),
    expected: ['fail', 'error metadata-disabled'],
    files: buildNodeModuleFiles(
      `
        dynamic "metadata_options" {
          for_each = [{ on = false }]
          content {
            http_endpoint = metadata_options.value.on ? "enabled" : "disabled"
          }
        }
      `,
    ),
  },
  {
    name: 'passes when the metadata service requires tokens',
    configuration: buildNodeModuleCall(),
    expected: ['ok'],
    files: buildNodeModuleFiles(`
      metadata_options {
        http_tokens = "required"
      }
    `),
  },
  {
    name: 'replaces the connection block from an override file',
    configuration: buildNodeModuleCall(),
    expected: ['fail', 'error connection-user-root'],
    files: {
      ...buildNodeModuleFiles(),
      'node/override.tf': `
        resource "aws_instance" "this" {
          connection {
            host = self.public_ip
            private_key = var.key
          }
        }
      `,
    },
  },
  {
    name: 'reads a connection block in JSON syntax',
    configuration: buildInstance('web'),
    expected: ['fail', 'error connection-user-wrong'],
    files: {
      'setup.tf.json': formatJson({
        resource: {
          null_resource: {
            setup: {
              connection: [
                {
                  host: '${aws_instance.web.public_ip}',
                  user: 'centos',
                  private_key: '${tls_private_key.deploy.private_key_pem}',
                },
              ],
              provisioner: [{ 'remote-exec': { inline: ['true'] } }],
            },
          },
        },
      }),
    },
  },
  {
    name: 'fails when the Elastic IP depends on the provisioned module',
    configuration: `
      ${buildNodeModuleCall()}
      resource "aws_eip" "it" {
        instance = module.node.id
      }
    `,
    expected: ['fail', 'error created-after-provisioner'],
    files: { ...buildNodeModuleFiles(), ...NO_PUBLIC_IP_OVERRIDE },
  },
  {
    name: 'reports a public IP that an Elastic IP has replaced',
    configuration: `
      ${buildNodeModuleCall()}
      resource "aws_eip" "it" {
        instance = module.node.id
      }
      ${buildDeferredProvisioner('module.node.ip', 'aws_eip.it')}
    `,
    expected: ['fail', 'error host-stale'],
    files: { 'node/main.tf': buildNodeModule('') },
  },
  {
    name: 'reports a key pair from a module in another region',
    configuration:
      OTHER_REGION_PROVIDER +
      buildModuleCall(
        'keys',
        `
          providers = { aws = aws.far }
          key = tls_private_key.deploy.public_key_openssh
        `,
      ) +
      buildNodeModuleCall({ key_name: 'module.keys.name' }),
    expected: ['fail', 'error key-pair-elsewhere'],
    files: {
      ...buildNodeModuleFiles(),
      'keys/main.tf': `
        variable "key" {}
        resource "aws_key_pair" "this" {
          key_name = "a"
          public_key = var.key
        }
        output "name" { value = aws_key_pair.this.key_name }
      `,
    },
  },
  {
    name: 'accepts a provider alias for the same region',
    configuration: OTHER_REGION_PROVIDER.replace('us-east-1', 'eu-west-1') + WEB_INSTANCE,
    expected: ['ok'],
    files: buildOverrideFile(`
      resource "aws_key_pair" "deploy" {
        provider = aws.far
      }
    `),
  },
  {
    name: 'reports an AMI from another region',
    configuration: OTHER_REGION_PROVIDER + WEB_INSTANCE,
    expected: ['fail', 'error resource-in-other-region'],
    files: buildOverrideFile(`
      data "aws_ami" "ubuntu" {
        provider = aws.far
      }
    `),
  },
  {
    name: 'fails for a port that no rule allows',
    configuration: buildInstance('web', buildProvisioner('self.public_ip', 'port = 2222')),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'is unknown when the port is an unset variable',
    configuration: `
      variable "port" {}
      ${buildInstance('web', buildProvisioner('self.public_ip', 'port = var.port'))}
    `,
    expected: ['unknown', 'warning connection-unknown'],
  },
]);

definePreflightTests('provider versions and aliases', [
  {
    name: 'passes when exactly one release satisfies all constraints',
    configuration: WEB_INSTANCE + buildVersionConstraint('>= 5.40') + buildModuleCall('a'),
    expected: ['ok'],
    files: { 'a/main.tf': buildVersionConstraint('<= 5.40.0') },
  },
  {
    name: 'reports a version conflict in a nested module',
    configuration: WEB_INSTANCE + buildVersionConstraint('~> 5.40.0') + buildModuleCall('a'),
    expected: ['fail', 'error provider-versions-conflict'],
    files: { 'a/main.tf': buildModuleCall('b', 'count = 0'), 'a/b/main.tf': buildVersionConstraint('>= 5.41') },
  },
  {
    name: 'passes when an override file resolves the conflict',
    configuration: WEB_INSTANCE + buildVersionConstraint('~> 4.0') + buildModuleCall('a'),
    expected: ['ok'],
    files: { 'a/main.tf': buildVersionConstraint('>= 5'), ...buildOverrideFile(buildVersionConstraint('~> 5.0')) },
  },
  {
    name: 'reports a version conflict in JSON syntax',
    configuration: WEB_INSTANCE + buildVersionConstraint('~> 6.0') + buildModuleCall('a'),
    expected: ['fail', 'error provider-versions-conflict'],
    files: {
      'a/main.tf.json': formatJson({
        terraform: { required_providers: { aws: { source: 'hashicorp/aws', version: '< 5' } } },
      }),
    },
  },
  {
    name: 'reports an alias passed under the wrong name',
    configuration: WEB_INSTANCE + OTHER_REGION_PROVIDER + buildModuleCall('a', 'providers = { aws = aws.far }'),
    expected: ['fail', 'error provider-alias-not-passed'],
    files: { 'a/main.tf': MODULE_WITH_ALIAS },
  },
  {
    name: 'accepts the default provider for an alias',
    configuration: WEB_INSTANCE + buildModuleCall('a', 'providers = { aws = aws, aws.copy = aws }'),
    expected: ['ok'],
    files: { 'a/main.tf': MODULE_WITH_ALIAS },
  },
  {
    name: 'reports an alias that is not passed to a nested module',
    configuration: WEB_INSTANCE + OTHER_REGION_PROVIDER + buildModuleCall('a', 'providers = { aws.copy = aws.far }'),
    expected: ['fail', 'error provider-alias-not-passed'],
    files: { 'a/main.tf': MODULE_WITH_ALIAS + buildModuleCall('b'), 'a/b/main.tf': MODULE_WITH_ALIAS },
  },
]);

definePreflightTests('user data and scripts written as Terraform expressions', [
  {
    name: 'accepts a user that templatefile creates',
    configuration: buildInstanceWithUserData(TEMPLATE_CALL, 'ops'),
    expected: ['ok'],
    files: { 'users.tftpl': USERS_TEMPLATE },
  },
  {
    name: 'reports that gzipped user data omits the default user',
    configuration: buildInstanceWithUserData(`base64gzip(${TEMPLATE_CALL})`, 'ubuntu', 'user_data_base64'),
    expected: ['fail', 'error user-lacks-key'],
    files: { 'users.tftpl': USERS_TEMPLATE },
  },
  {
    name: 'accepts a user that yamlencode creates',
    configuration: buildInstanceWithUserData(buildYamlEncodeCall(OPS_USER), 'ops'),
    expected: ['ok'],
  },
  {
    name: 'reports that yamlencode omits the default user',
    configuration: buildInstanceWithUserData(buildYamlEncodeCall(OPS_USER)),
    expected: ['fail', 'error user-lacks-key'],
  },
  {
    name: 'passes when yamlencode keeps the default user',
    configuration: buildInstanceWithUserData(buildYamlEncodeCall(`"default", ${OPS_USER}`)),
    expected: ['ok'],
  },
  {
    name: 'reports that a cloudinit_config part omits the default user',
    configuration: `
      data "cloudinit_config" "it" {
        part {
          content_type = "text/cloud-config"
          content = ${TEMPLATE_CALL}
        }
      }
      ${buildInstanceWithUserData('data.cloudinit_config.it.rendered', 'ubuntu', 'user_data_base64')}
    `,
    expected: ['fail', 'error user-lacks-key'],
    files: { 'users.tftpl': USERS_TEMPLATE },
  },
  {
    name: 'reports yamlencode without the #cloud-config header',
    configuration: buildInstanceWithUserData('yamlencode({ packages = ["git"] })'),
    expected: ['fail', 'error user-data-no-header'],
  },
  {
    name: 'reports yum on Ubuntu in joined lines',
    configuration: buildInstanceWithUserData('join("\\n", ["#!/bin/bash", "set -e", "yum install -y git"])'),
    expected: ['fail', 'error user-data-wrong-package-manager'],
  },
  {
    name: 'accepts an indented script after trimspace',
    configuration: buildInstanceWithUserData('trimspace(<<E\n  #!/bin/sh\n  true\nE\n)'),
    expected: ['ok'],
  },
  {
    name: 'reports bash syntax from a local value',
    configuration: `
      locals {
        steps = ["source /etc/profile"]
      }
      ${buildInstanceRunning('inline = concat(["set -e"], local.steps)')}
    `,
    expected: ['fail', 'error script-bash-syntax'],
  },
  {
    name: 'accepts bash syntax after a bash shebang',
    configuration: buildInstanceRunning('inline = ["#!/bin/bash", "source /etc/profile"]'),
    expected: ['ok'],
  },
  {
    name: 'reports CRLF in one of several scripts',
    configuration: buildInstanceRunning('scripts = [for name in fileset(path.module, "s/*.sh") : name]'),
    expected: ['fail', 'error script-crlf'],
    files: { 's/a.sh': '#!/bin/sh\ntrue\n', 's/b.sh': '#!/bin/sh\r\ntrue\r\n' },
  },
  {
    name: 'accepts CRLF that replace removes',
    configuration: buildInstanceRunning('inline = [replace(file("a.sh"), "\\r\\n", "\\n")]'),
    expected: ['ok'],
    files: { 'a.sh': '#!/bin/sh\r\ntrue\r\n' },
  },
  {
    name: 'reports file contents in the script argument',
    configuration: buildInstanceRunning('script = file("a.sh")'),
    expected: ['fail', 'error script-text-as-path'],
    files: { 'a.sh': '#!/bin/sh\ntrue\n' },
  },
]);

definePreflightTests('backends and indirect references', [
  {
    name: 'passes with a remote backend and a rule for 0.0.0.0/0',
    configuration:
      INSTANCE_WITH_EMPTY_SECURITY_GROUP +
      buildIngressRule('cidr_ipv4 = "0.0.0.0/0"') +
      buildTerraformBlock(`
        backend "remote" {
          organization = "a"
        }
      `),
    expected: ['ok'],
  },
  {
    name: 'passes with an S3 backend',
    configuration:
      WEB_INSTANCE +
      buildTerraformBlock(`
        backend "s3" {
          bucket = "a"
        }
      `),
    expected: ['ok'],
  },
  {
    name: 'passes when an override file replaces the cloud block',
    configuration:
      WEB_INSTANCE +
      buildTerraformBlock(`
        cloud {
        }
      `),
    expected: ['ok'],
    files: buildOverrideFile(
      buildTerraformBlock(`
        backend "local" {
        }
      `),
    ),
  },
  {
    name: "reads the provider's region from terraform.tfvars",
    configuration: `
      variable "far" {}
      provider "aws" {
        alias = "far"
        region = var.far
      }
      ${WEB_INSTANCE}
    `,
    expected: ['fail', 'error key-pair-elsewhere'],
    files: {
      'terraform.tfvars': 'far = "us-east-1"',
      ...buildOverrideFile(`
        resource "aws_key_pair" "deploy" {
          provider = aws.far
        }
      `),
    },
  },
  {
    name: 'resolves a host from a joined splat expression',
    configuration:
      buildInstance('web', 'count = 1') + buildDeferredProvisioner('join("", aws_instance.web[*].public_ip)'),
    expected: ['fail', 'error no-public-address'],
    files: NO_PUBLIC_IP_OVERRIDE,
  },
  {
    name: 'resolves a host and port from a map of objects',
    configuration: `
      ${buildInstance('web')}
      locals {
        hosts = { web = { ip = aws_instance.web.public_ip, port = 2222 } }
      }
      ${buildSetupResource(`for_each = local.hosts\n${buildProvisioner('each.value.ip', 'port = each.value.port')}`)}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'resolves a host from a legacy splat expression',
    configuration:
      EMPTY_SECURITY_GROUP +
      buildInstance('web', 'count = 2', '[aws_security_group.bare.id]') +
      buildSetupResource(
        `count = length(aws_instance.web)\n${buildProvisioner('aws_instance.web.*.public_ip[count.index]')}`,
      ),
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'resolves a conditional port whose unused branch is unknown',
    configuration: `
      data "aws_ssm_parameter" "port" {
        name = "p"
      }
      ${buildInstance('web', buildProvisioner('self.public_ip', 'port = var.public ? 2222 : data.aws_ssm_parameter.port.value'))}
    `,
    expected: ['fail', 'error security-group-blocks'],
  },
  {
    name: 'resolves a private key through local_sensitive_file',
    configuration: `
      resource "local_sensitive_file" "key" {
        filename = "k.pem"
        content = tls_private_key.deploy.private_key_pem
      }
      ${buildNodeModuleCall({ key: 'local_sensitive_file.key.content' })}
    `,
    expected: ['ok'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'resolves a key pair by its literal name',
    configuration:
      buildNodeModuleCall({
        key_name: '"deploy"',
        key: 'tls_private_key.other.private_key_pem',
        depends_on: '[aws_key_pair.deploy]',
      }) + OTHER_KEY,
    expected: ['fail', 'error connection-key-wrong'],
    files: {
      ...buildNodeModuleFiles(),
      ...buildOverrideFile(`
        resource "aws_key_pair" "deploy" {
          key_name = "deploy"
        }
      `),
    },
  },
  {
    name: 'reports a private key with the wrong count index',
    configuration: `
      resource "tls_private_key" "each" {
        count = 2
        algorithm = "RSA"
      }
      resource "aws_key_pair" "each" {
        count = 2
        public_key = tls_private_key.each[count.index].public_key_openssh
      }
      ${buildNodeModuleCall({ count: '2', key_name: 'aws_key_pair.each[count.index].key_name', key: 'tls_private_key.each[0].private_key_pem' })}
    `,
    expected: ['fail', 'error connection-key-wrong'],
    files: buildNodeModuleFiles(),
  },
  {
    name: 'follows aws_main_route_table_association',
    configuration: `
      ${PRIVATE_SUBNET}
      resource "aws_main_route_table_association" "it" {
        vpc_id = aws_vpc.main.id
        route_table_id = aws_route_table.front.id
      }
      ${buildWebInstance(`
        subnet_id = aws_subnet.back.id
        ${SSH_SECURITY_GROUP_IDS}
        associate_public_ip_address = "true"
      `)}
    `,
    expected: ['ok'],
  },
  {
    name: 'treats a null associate_public_ip_address as unset',
    configuration: buildWebInstance(
      `
        subnet_id = aws_subnet.front.id
        ${SSH_SECURITY_GROUP_IDS}
        associate_public_ip_address = var.public ? null : false
      `,
    ),
    expected: ['ok'],
  },
  {
    name: 'reports a security group without vpc_id',
    configuration: `
      resource "aws_security_group" "bare" {}
      ${buildIngressRule()}
      ${INSTANCE_USING_EMPTY_SECURITY_GROUP}
    `,
    expected: ['fail', 'error group-in-other-vpc'],
  },
  {
    name: 'ignores a check block',
    configuration: `
      ${WEB_INSTANCE}
      check "up" {
        data "http" "up" {
          url = "https://example.com"
        }
        assert {
          condition = data.http.up.status_code == 200
          error_message = "down"
        }
      }
    `,
    expected: ['ok'],
  },
]);

test('does not report an unknown port or user as the default value', async () => {
  const runWithUnsetArgument = (argument: string) =>
    runPreflight(
      `
        variable "it" {}
        ${buildInstance('web', buildProvisioner().replace('user        = "ubuntu"', `${argument} = var.it`))}
      `,
    );
  expect(JSON.stringify(await runWithUnsetArgument('port'))).not.toMatch(/"port":/);
  const { findings } = await runWithUnsetArgument('user');
  expect(findings).toMatchObject([{ code: 'user-not-compared', message: expect.stringContaining('var.it') }]);
});
