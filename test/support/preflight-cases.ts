import { describe, expect, test } from 'vitest';
import { buildInstance, buildProvisioner, buildSetupResource, runPreflight, summarizeReport } from './preflight.ts';

interface PreflightCase {
  name: string;
  /** The contents of main.tf, which is added to the base configuration. */
  configuration: string;
  /** The verdict, followed by the severity and code of each error and warning. */
  expected: string[];
  /** Additional files, by relative path. */
  files?: Record<string, string>;
}

export const WEB_INSTANCE = buildInstance('web', buildProvisioner());
export const EMPTY_SECURITY_GROUP = `
  resource "aws_security_group" "bare" {
    vpc_id = aws_vpc.main.id
  }
`;
export const INSTANCE_WITH_EMPTY_SECURITY_GROUP =
  EMPTY_SECURITY_GROUP + buildInstance('web', buildProvisioner(), '[aws_security_group.bare.id]');
export const LAUNCH_ARGUMENTS = `
  ami = data.aws_ami.ubuntu.id
  instance_type = "t3.micro"
  key_name = aws_key_pair.deploy.key_name
`;
export const PRIVATE_SUBNET = `
  resource "aws_subnet" "back" {
    vpc_id = aws_vpc.main.id
    cidr_block = "10.8.2.0/24"
  }
`;
export const VIA_BASTION = 'bastion_host = aws_instance.bastion.public_ip';
const APP_SECURITY_GROUP = `
  resource "aws_security_group" "app" {
    vpc_id = aws_vpc.main.id
    ingress {
      protocol = "tcp"
      from_port = 22
      to_port = 22
      security_groups = [aws_security_group.ssh.id]
    }
  }
`;

export const buildIngressRule = (peer = 'cidr_ipv4 = var.admitted', extraArguments = '') => `
  resource "aws_vpc_security_group_ingress_rule" "ssh" {
    security_group_id = aws_security_group.bare.id
    ip_protocol = "tcp"
    from_port = 22
    to_port = 22
    ${peer}
    ${extraArguments}
  }
`;
export const buildWebInstance = (body: string, connection = buildProvisioner()) => `
  resource "aws_instance" "web" {
    ${LAUNCH_ARGUMENTS}
    ${body}
    ${connection}
  }
`;
export const buildDeferredProvisioner = (host: string, dependsOn = '', connection = '') =>
  buildSetupResource(`depends_on = [${dependsOn}]\n${buildProvisioner(host, connection)}`);
export const buildBastionSetup = (host: string, subnet = 'back') =>
  PRIVATE_SUBNET +
  APP_SECURITY_GROUP +
  buildInstance('bastion') +
  buildWebInstance(
    `
      subnet_id = aws_subnet.${subnet}.id
      vpc_security_group_ids = [aws_security_group.app.id]
    `,
    buildProvisioner(host, VIA_BASTION),
  );
export const buildOverrideFile = (...blocks: string[]) => ({ 'override.tf': blocks.join('') });
export const NO_ROUTE_OVERRIDE = buildOverrideFile(`
  resource "aws_route" "out" {
    count = 0
  }
`);
export const NO_PUBLIC_IP_OVERRIDE = buildOverrideFile(
  `
    resource "aws_subnet" "front" {
      map_public_ip_on_launch = false
    }
  `,
);
export const buildLocalExec = (command: string, extraArguments = '') => `
  resource "null_resource" "script" {
    ${extraArguments}
    provisioner "local-exec" {
      command = "${command}"
    }
  }
`;
export const buildImportBlock = (address: string) => `import {\nto = ${address}\nid = "x"\n}\n`;

/** Defines a suite with one test per case, which compares the preflight's verdict and finding codes with `expected`. */
export function definePreflightTests(title: string, testCases: PreflightCase[]) {
  describe(title, () => {
    for (const { name, configuration, expected, files } of testCases) {
      test(name, async () => {
        const report = await runPreflight(configuration, {}, files);
        const messages = report.findings
          .filter((finding) => finding.severity !== 'note')
          .map((finding) => `${finding.code}: ${finding.message}`);
        expect(summarizeReport(report), messages.join('\n')).toEqual(expected);
      });
    }
  });
}

export const buildExclusiveRules = (ruleIds: string, extraArguments = '') => `
  resource "aws_vpc_security_group_rules_exclusive" "only" {
    security_group_id = aws_security_group.bare.id
    ingress_rule_ids = [${ruleIds}]
    egress_rule_ids = []
    ${extraArguments}
  }
`;
export const buildIpLookupRule = (url: string, cidr: string) =>
  `data "http" "me" {\nurl = "${url}"\n}\n${buildIngressRule(`cidr_ipv4 = "${cidr}"`)}`;
export const buildRemovedBlock = (address: string, shouldDestroy: boolean) =>
  `removed {\nfrom = ${address}\nlifecycle {\ndestroy = ${shouldDestroy}\n}\n}\n`;

export const buildModuleCall = (name: string, body = '') => `
  module "${name}" {
    source = "./${name}"
    ${body}
  }
`;

export const formatJson = (value: unknown) => JSON.stringify(value, null, 2);

export const SSH_SECURITY_GROUP_IDS = 'vpc_security_group_ids = [aws_security_group.ssh.id]';
export const buildInstanceWithSecurityGroup = (body: string) => `
  resource "aws_security_group" "bare" {
    vpc_id = aws_vpc.main.id
    ${body}
  }
  ${buildInstance('web', buildProvisioner(), '[aws_security_group.bare.id]')}
`;
export const INSTANCE_USING_EMPTY_SECURITY_GROUP = buildInstance(
  'web',
  buildProvisioner(),
  '[aws_security_group.bare.id]',
);
export const buildRouteTableOverride = (routes: string) =>
  buildOverrideFile(
    `
      resource "aws_route" "out" {
        count = 0
      }
    `,
    `
      resource "aws_route_table" "front" {
        ${routes}
      }
    `,
  );
export const buildNodeModule = (connection: string, extraArguments = '') => `
  variable "ami" {}
  variable "subnet" {}
  variable "groups" {}
  variable "key_name" {}
  variable "key" {}
  variable "user" {}
  resource "aws_instance" "this" {
    ami = var.ami
    instance_type = "t3.micro"
    subnet_id = var.subnet
    vpc_security_group_ids = var.groups
    key_name = var.key_name
    ${extraArguments}
    ${connection}
  }
  output "ip" { value = aws_instance.this.public_ip }
  output "id" { value = aws_instance.this.id }
`;
const NODE_PROVISIONER = `
  connection {
    host = self.public_ip
    user = var.user
    private_key = var.key
  }
  provisioner "file" {
    content = "a"
    destination = "/tmp/a"
  }
`;
export const buildNodeModuleCall = (overrides: Record<string, string> = {}) =>
  buildModuleCall(
    'node',
    Object.entries({
      ami: 'data.aws_ami.ubuntu.id',
      subnet: 'aws_subnet.front.id',
      groups: '[aws_security_group.ssh.id]',
      key_name: 'aws_key_pair.deploy.key_name',
      key: 'tls_private_key.deploy.private_key_pem',
      user: '"ubuntu"',
      ...overrides,
    })
      .map((pair) => pair.join(' = '))
      .join('\n'),
  );
export const buildNodeModuleFiles = (extraArguments = '') => ({
  'node/main.tf': buildNodeModule(NODE_PROVISIONER, extraArguments),
});
