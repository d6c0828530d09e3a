import { buildInstance, buildProvisioner, buildResource } from './preflight.ts';

const SSH_TRAFFIC = 'from_port = 22\nto_port = 22\nprotocol = "tcp"';
export const OTHER_CIDR = '"198.51.100.0/24"';

export function buildVariable(name: string, body = '') {
  return `variable "${name}" {\n  ${body}\n}\n`;
}

export function buildAdminGroup(body: string, vpcId = 'aws_vpc.main.id') {
  return `resource "aws_security_group" "admin" {\n  vpc_id = ${vpcId}\n${body}\n}\n`;
}

export function buildIngress(peers: string) {
  return `ingress {\n${SSH_TRAFFIC}\n${peers}\n}`;
}

export function buildModuleCall(name: string, body = '') {
  return `module "${name}" {\n  source = "./firewall"\n  vpc_id = aws_vpc.main.id\n  ${body}\n}\n`;
}

/** Returns a module with one security group, whose ID is the output `id`. */
export function buildFirewallModule(variables: string, rules: string) {
  return `${buildVariable('vpc_id')}${variables}${buildAdminGroup(rules, 'var.vpc_id')}output "id" {\n  value = aws_security_group.admin.id\n}\n`;
}

export const WEB = buildInstance('web', buildProvisioner(), '[aws_security_group.admin.id]');
export const MODULE_WEB = buildInstance('web', buildProvisioner(), '[module.dev.id]');
/** Attaches the base configuration's security group, so that attaching it to `web` is not the fix. */
export const OTHER_INSTANCE = buildInstance('other');
const LIST_RULE = buildIngress('cidr_blocks = var.cidrs');
export const LIST_GROUP = buildAdminGroup(LIST_RULE) + WEB;
export const FIREWALL = buildFirewallModule(buildVariable('cidrs', `default = [${OTHER_CIDR}]`), LIST_RULE);
const GROUP_ID = 'security_group_id = aws_security_group.admin.id';
const CIDRS_VARIABLE = buildVariable('cidrs', 'type = list(string)');

function buildStandaloneRule(body: string) {
  const rule = `${GROUP_ID}; ip_protocol = "tcp"; from_port = 22; to_port = 22; ${body}`;
  return buildAdminGroup('') + buildResource('aws_vpc_security_group_ingress_rule.ssh', rule) + WEB;
}

interface EditCase {
  name: string;
  files: Record<string, string>;
  /** The only file that the fix changes, and a part of its new text. */
  editedFile: string;
  expectedText: string;
}

/** Configurations with a blocked source, which the edits of the fix resolve. */
export const EDIT_CASES: EditCase[] = [
  {
    name: 'a default',
    files: { 'main.tf': buildVariable('cidrs', `default = [${OTHER_CIDR}]`) + LIST_GROUP },
    editedFile: 'main.tf',
    expectedText: `  default = [${OTHER_CIDR}, "203.0.113.7/32"]\n`,
  },
  {
    name: 'a default with only an empty string',
    files: { 'main.tf': buildVariable('cidrs', 'default = [""]') + LIST_GROUP },
    editedFile: 'main.tf',
    expectedText: '  default = ["203.0.113.7/32"]\n',
  },
  {
    name: 'a multiline list with comments and CRLF',
    files: {
      'main.tf': CIDRS_VARIABLE + LIST_GROUP,
      'terraform.tfvars': `cidrs = [\r\n  ${OTHER_CIDR}, # office\r\n]\r\n`,
    },
    editedFile: 'terraform.tfvars',
    expectedText: '# office\r\n  "203.0.113.7/32",\r\n]\r\n',
  },
  {
    name: 'a JSON variables file',
    files: {
      'main.tf': CIDRS_VARIABLE + LIST_GROUP,
      'terraform.tfvars.json': `{\n  "cidrs": [\n    ${OTHER_CIDR}\n  ]\n}\n`,
    },
    editedFile: 'terraform.tfvars.json',
    expectedText: `${OTHER_CIDR},\n    "203.0.113.7/32"\n  ]`,
  },
  {
    name: 'a variables file, through a local and a shared module',
    files: {
      'main.tf': `${CIDRS_VARIABLE}locals {\n  cidrs = concat(["10.0.0.0/8"], var.cidrs)\n}\n${buildModuleCall('dev', 'cidrs = local.cidrs')}${buildModuleCall('prod')}${MODULE_WEB}`,
      'firewall/main.tf': FIREWALL,
      'terraform.tfvars': `cidrs = [${OTHER_CIDR}]`,
    },
    editedFile: 'terraform.tfvars',
    expectedText: `cidrs = [${OTHER_CIDR}, "203.0.113.7/32"]`,
  },
  {
    name: 'a module argument',
    files: {
      'main.tf': buildModuleCall('dev', 'cidrs = ["192.0.2.0/24"]') + buildModuleCall('prod') + MODULE_WEB,
      'firewall/main.tf': FIREWALL,
    },
    editedFile: 'main.tf',
    expectedText: 'cidrs = ["192.0.2.0/24", "203.0.113.7/32"]',
  },
  {
    name: "a shared module's default, by a new argument",
    files: { 'main.tf': buildModuleCall('dev') + buildModuleCall('prod') + MODULE_WEB, 'firewall/main.tf': FIREWALL },
    editedFile: 'main.tf',
    expectedText: `  cidrs = [${OTHER_CIDR}, "203.0.113.7/32"]\n}\nmodule "prod"`,
  },
  {
    name: 'a map of environments that a module iterates over',
    files: {
      'main.tf':
        buildVariable('envs') +
        buildModuleCall('env', 'for_each = var.envs\n  cidrs = each.value.cidrs') +
        MODULE_WEB.replace('module.dev', 'module.env["dev"]'),
      'firewall/main.tf': FIREWALL,
      'terraform.tfvars': 'envs = {\n  prod = { cidrs = [] }\n  dev = { cidrs = [] }\n}\n',
    },
    editedFile: 'terraform.tfvars',
    expectedText: 'prod = { cidrs = [] }\n  dev = { cidrs = ["203.0.113.7/32"] }',
  },
  {
    name: 'a list of rules in a dynamic block',
    files: {
      'main.tf':
        buildVariable('rules') +
        buildAdminGroup(
          'dynamic "ingress" {\nfor_each = var.rules\ncontent {\nfrom_port = ingress.value.port\nto_port = ingress.value.port\nprotocol = "tcp"\ncidr_blocks = ingress.value.cidrs\n}\n}',
        ) +
        WEB,
      'terraform.tfvars': `rules = [\n  { port = 443, cidrs = [${OTHER_CIDR}] },\n  { port = 22, cidrs = [${OTHER_CIDR}] },\n]\n`,
    },
    editedFile: 'terraform.tfvars',
    expectedText: `{ port = 22, cidrs = [${OTHER_CIDR}, "203.0.113.7/32"] }`,
  },
  {
    name: 'an empty list that leaves a dynamic block without instances',
    files: {
      'main.tf':
        buildVariable('cidrs', 'default = []') +
        buildAdminGroup(
          `dynamic "ingress" {\nfor_each = var.cidrs\ncontent {\n${SSH_TRAFFIC}\ncidr_blocks = [ingress.value]\n}\n}`,
        ) +
        WEB,
    },
    editedFile: 'main.tf',
    expectedText: 'default = ["203.0.113.7/32"]',
  },
  {
    name: 'an empty list that leaves a rule resource without instances',
    files: {
      'main.tf': CIDRS_VARIABLE + buildStandaloneRule('for_each = toset(var.cidrs); cidr_ipv4 = each.value'),
      'terraform.tfvars': 'cidrs = []\n',
    },
    editedFile: 'terraform.tfvars',
    expectedText: 'cidrs = ["203.0.113.7/32"]',
  },
  {
    name: 'a list of IP addresses with one rule each',
    files: {
      'main.tf':
        CIDRS_VARIABLE + buildStandaloneRule('count = length(var.cidrs); cidr_ipv4 = "${var.cidrs[count.index]}/32"'),
      'terraform.tfvars': 'cidrs = ["198.51.100.9"]\n',
    },
    editedFile: 'terraform.tfvars',
    expectedText: 'cidrs = ["198.51.100.9", "203.0.113.7"]',
  },
  {
    name: 'a list of IP addresses that a for expression converts',
    files: {
      'main.tf':
        buildVariable('ips') + buildAdminGroup(buildIngress('cidr_blocks = [for ip in var.ips : "${ip}/32"]')) + WEB,
      'terraform.tfvars': 'ips = ["198.51.100.9"]\n',
    },
    editedFile: 'terraform.tfvars',
    expectedText: 'ips = ["198.51.100.9", "203.0.113.7"]',
  },
  {
    name: 'a single outdated address',
    files: {
      'main.tf': buildVariable('my_ip') + buildAdminGroup(buildIngress('cidr_blocks = ["${var.my_ip}/32"]')) + WEB,
      'terraform.tfvars': 'my_ip = "198.51.100.9"\n',
    },
    editedFile: 'terraform.tfvars',
    expectedText: 'my_ip = "203.0.113.7"\n',
  },
  {
    name: 'a module argument that lists security groups',
    files: {
      'main.tf':
        buildModuleCall('dev', 'group_ids = []') +
        buildInstance('bastion') +
        buildInstance(
          'web',
          buildProvisioner('self.private_ip', 'bastion_host = aws_instance.bastion.public_ip'),
          '[module.dev.id]',
        ),
      'firewall/main.tf': buildFirewallModule(
        buildVariable('group_ids'),
        buildIngress('security_groups = var.group_ids'),
      ),
    },
    editedFile: 'main.tf',
    expectedText: 'group_ids = [aws_security_group.ssh.id]',
  },
  {
    name: 'the argument that omits a security group',
    files: { 'main.tf': buildAdminGroup('') + WEB },
    editedFile: 'main.tf',
    expectedText: '  vpc_security_group_ids = [aws_security_group.admin.id, aws_security_group.ssh.id]\n',
  },
  {
    name: 'a block with CRLF, by a new rule',
    files: { 'main.tf': (buildAdminGroup('') + WEB + OTHER_INSTANCE).replaceAll('\n', '\r\n') },
    editedFile: 'main.tf',
    expectedText: '    cidr_blocks = ["203.0.113.7/32"]\r\n  }\r\n}\r\n',
  },
  {
    name: 'a file without a final newline, by a new resource',
    files: {
      'main.tf':
        buildResource(
          'aws_vpc_security_group_ingress_rule.other',
          `${GROUP_ID}; ip_protocol = "-1"; cidr_ipv4 = ${OTHER_CIDR}`,
        ) +
        WEB +
        OTHER_INSTANCE +
        buildAdminGroup('').trimEnd(),
    },
    editedFile: 'main.tf',
    expectedText: '}\n\nresource "aws_vpc_security_group_ingress_rule" "admin_ssh_from_203_0_113_7" {\n',
  },
];
