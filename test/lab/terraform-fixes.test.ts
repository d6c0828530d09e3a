import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { pasteFix } from '../support/paste-fix.ts';
import {
  buildInstance,
  buildProvisioner,
  buildResource,
  buildSetupResource,
  runPreflight,
  summarizeReport,
} from '../support/preflight.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { runLabCommand } from './support/lab.ts';

// Without a provider block of its own, every module shares one provider process.
const BASE_NETWORK = readFileSync('fixtures/preflight/base/network.tf', 'utf8').replace(/^provider[^}]*\}/, '');
/** A `for_each` key with characters that need escaping in HCL strings and comments. */
const INSTANCE_KEY = `"9 \\"a\\"] $\${x} %%{y} \\\\ \\n} # */ \\u001b[31m é"`;
const FOR_EACH = `for_each = toset([${INSTANCE_KEY}])`;
const VPC_ARGUMENT = 'vpc_id = aws_vpc.main.id';
const HTTPS_PORTS = 'from_port = 443; to_port = 443';
const SECURITY_GROUP_ID = `aws_security_group.empty[${INSTANCE_KEY}].id`;
const EMPTY_SECURITY_GROUP = buildResource('aws_security_group.empty', `${FOR_EACH}; ${VPC_ARGUMENT}`);
const SUBNET_ID = `aws_subnet.back[${INSTANCE_KEY}].id`;
const SUBNET = buildResource(
  'aws_subnet.back',
  `${FOR_EACH}; ${VPC_ARGUMENT}; cidr_block = "10.8.2.0/24"; map_public_ip_on_launch = true`,
);
const WEB_ADDRESS = `aws_instance.web[${INSTANCE_KEY}]`;
const buildWebInstance = (body = buildProvisioner(), securityGroupIds?: string) =>
  buildInstance('web', `${FOR_EACH}\n${body}`, securityGroupIds);
const moveToBackSubnet = (text: string) => SUBNET + text.replace('aws_subnet.front.id', () => SUBNET_ID);
const buildAssociation = (table: string) =>
  buildResource('aws_route_table_association.back', `subnet_id = ${SUBNET_ID}; route_table_id = ${table}`);
const PUBLIC_ASSOCIATION = buildAssociation('aws_route_table.front.id');
const EMPTY_ACL = buildResource('aws_network_acl.back', `${FOR_EACH}; ${VPC_ARGUMENT}; subnet_ids = [${SUBNET_ID}]`);
const EMPTY_ROUTE_TABLE =
  buildResource('aws_route_table.back', `${FOR_EACH}; ${VPC_ARGUMENT}`) +
  buildAssociation(`aws_route_table.back[${INSTANCE_KEY}].id`);
const INSTANCE_WITH_EMPTY_SECURITY_GROUP =
  EMPTY_SECURITY_GROUP + buildWebInstance(buildProvisioner(), `[${SECURITY_GROUP_ID}]`);
const ELASTIC_IP = buildResource('aws_eip.web', `${FOR_EACH}; instance = ${WEB_ADDRESS}.id`);

/** Configurations whose fixes name the block to edit, so that `pasteFix` can apply them. */
const PASTED_FIX_CASES: Record<string, string> = {
  inline_rule: INSTANCE_WITH_EMPTY_SECURITY_GROUP,
  classic_rule:
    INSTANCE_WITH_EMPTY_SECURITY_GROUP +
    buildResource(
      'aws_security_group_rule.https',
      `security_group_id = ${SECURITY_GROUP_ID}; type = "ingress"; protocol = "tcp"; ${HTTPS_PORTS}; self = true`,
    ),
  modern_rule:
    INSTANCE_WITH_EMPTY_SECURITY_GROUP +
    buildResource(
      'aws_vpc_security_group_ingress_rule.https',
      `security_group_id = ${SECURITY_GROUP_ID}; ip_protocol = "tcp"; ${HTTPS_PORTS}; cidr_ipv4 = "0.0.0.0/0"`,
    ),
  rule_for_bastion:
    EMPTY_SECURITY_GROUP +
    buildInstance('bastion') +
    buildWebInstance(
      buildProvisioner('self.private_ip', 'bastion_host = aws_instance.bastion.public_ip'),
      `[${SECURITY_GROUP_ID}]`,
    ),
  unattached_security_group: buildWebInstance(buildProvisioner(), '[]'),
  default_security_group: buildWebInstance(buildProvisioner(undefined, 'port = 2222'), '[]'),
  association: moveToBackSubnet(buildWebInstance()),
  inline_route: moveToBackSubnet(buildWebInstance()) + EMPTY_ROUTE_TABLE,
  inline_acl: moveToBackSubnet(buildWebInstance()) + PUBLIC_ASSOCIATION + EMPTY_ACL,
  acl_rules:
    moveToBackSubnet(buildWebInstance()) +
    PUBLIC_ASSOCIATION +
    EMPTY_ACL +
    buildResource(
      'aws_network_acl_rule.https',
      `network_acl_id = aws_network_acl.back[${INSTANCE_KEY}].id; rule_number = 100; rule_action = "allow"; protocol = "tcp"; ${HTTPS_PORTS}; cidr_block = "0.0.0.0/0"`,
    ),
  public_ip: moveToBackSubnet(buildWebInstance()).replace('= true', '= false') + PUBLIC_ASSOCIATION,
  exclusion:
    moveToBackSubnet(buildWebInstance()) +
    PUBLIC_ASSOCIATION +
    buildResource('aws_vpc_block_public_access_options.on', 'internet_gateway_block_mode = "block-ingress"'),
};

const LATE_ELASTIC_IP =
  buildResource('aws_eip.late') +
  buildResource(
    'aws_eip_association.late',
    `${FOR_EACH}; instance_id = ${WEB_ADDRESS}.id; allocation_id = aws_eip.late.id`,
  );

/** Configurations whose fixes need a manual edit. `applyFix` returns the edited configuration. */
const MANUAL_FIX_CASES: Record<string, { configuration: string; applyFix: (fix: string) => string }> = {
  late_elastic_ip: {
    configuration: buildWebInstance(buildProvisioner('aws_eip.late.public_ip')) + LATE_ELASTIC_IP,
    applyFix: (fix) =>
      buildWebInstance('') +
      LATE_ELASTIC_IP +
      fix.replace(/ {2}# .*connection.*\n/, () => buildProvisioner('aws_eip.late.public_ip')),
  },
  stale_host: {
    configuration:
      buildWebInstance('') +
      ELASTIC_IP +
      buildSetupResource(`depends_on = [aws_eip.web]\n${buildProvisioner(`${WEB_ADDRESS}.public_ip`)}`),
    applyFix: (fix) =>
      buildWebInstance('') + ELASTIC_IP + buildSetupResource(buildProvisioner().replace(/host .*/, () => fix)),
  },
  platform: {
    configuration: buildWebInstance(buildProvisioner(undefined, 'target_platform = "linux"')),
    applyFix: (fix) => buildWebInstance(buildProvisioner(undefined, fix)),
  },
};

async function listTerraformFixes(main: string) {
  const { findings } = await runPreflight(main);
  const errors = findings.filter(({ severity }) => severity === 'error');
  expect(errors, main).not.toEqual([]);
  return errors.map(({ fix, code }) => fix?.terraform ?? expect.fail(`${code} has no Terraform fix`));
}

test('fixes for resources with special characters in for_each keys resolve the error and pass terraform validate', async () => {
  const fixedConfigurations: Record<string, string> = {};
  for (const [name, main] of Object.entries(PASTED_FIX_CASES))
    fixedConfigurations[name] = (await listTerraformFixes(main)).reduce(pasteFix, main);
  for (const [name, { configuration, applyFix }] of Object.entries(MANUAL_FIX_CASES))
    fixedConfigurations[name] = applyFix((await listTerraformFixes(configuration)).join('\n'));

  const files: Record<string, string> = {};
  for (const [name, main] of Object.entries(fixedConfigurations)) {
    expect(summarizeReport(await runPreflight(main)), main).toEqual(['ok']);
    files[`${name}.tf`] = `module "${name}" {\n  source = "./${name}"\n}\n`;
    files[`${name}/main.tf`] = BASE_NETWORK + main;
  }
  const cwd = createDirectoryWithFiles(files);
  await runLabCommand('terraform', ['init', '-no-color', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`], {
    cwd,
  });
  expect(await runLabCommand('terraform', ['validate', '-no-color'], { cwd })).toContain('Success');
}, 240_000);
