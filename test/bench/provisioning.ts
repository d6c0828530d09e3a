// Inputs of `preflight` other than Terraform's own provisioners. Each is correct, unless its comment says otherwise.
import { CALLER_IP, DEMO_IDS } from '../../src/cli/demo/account.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';
import { repeatText } from './command.ts';

/** The instances have a literal AMI ID, whose login user is unknown offline. */
export const OFFLINE_FLAGS = ['--offline', '--json', '--source', CALLER_IP, '--ignore', 'user-not-compared'];

function buildNetwork(sshCidr = `"${CALLER_IP}/32"`) {
  return `
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "main" {
  vpc_id                  = aws_vpc.main.id
  cidr_block              = "10.0.0.0/17"
  map_public_ip_on_launch = true
}
resource "aws_internet_gateway" "main" { vpc_id = aws_vpc.main.id }
resource "aws_route" "internet" {
  route_table_id         = aws_vpc.main.main_route_table_id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.main.id
}
${buildSecurityGroup('ssh', sshCidr)}`;
}

function buildSecurityGroup(name: string, sshCidr: string) {
  return `resource "aws_security_group" "${name}" {
  vpc_id = aws_vpc.main.id
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = [${sshCidr}]
  }
}\n`;
}

function buildInstance(
  name: string,
  body: string,
  groupId = 'aws_security_group.ssh.id',
  subnetId = 'aws_subnet.main.id',
) {
  return `resource "aws_instance" "${name}" {
  ami                    = "${DEMO_IDS.image}"
  instance_type          = "t3.micro"
  key_name               = "deploy"
  subnet_id              = ${subnetId}
  vpc_security_group_ids = [${groupId}]
  ${body}
}\n`;
}

function buildRemoteExec(command = 'true') {
  return `connection {
    host = self.public_ip
    user = "ubuntu"
  }
  provisioner "remote-exec" {
    inline = ["${command}"]
  }`;
}

/** Creates `count` instances, each with a `local-exec` that runs `ssh`. */
export function createLocalExecDirectory(count: number) {
  const body = `count = ${count}
  provisioner "local-exec" {
    command = "until ssh -o StrictHostKeyChecking=no ubuntu@\${self.public_ip} true; do sleep 1; done"
  }`;
  return createDirectoryWithFiles({ 'main.tf': buildNetwork() + buildInstance('web', body) });
}

/** Creates `count` instances, an inventory that is generated from their IPs, and a playbook run that uses it. */
export function createInventoryDirectory(count: number) {
  return createDirectoryWithFiles({
    'main.tf': `${buildNetwork()}${buildInstance('web', `count = ${count}`)}
resource "local_file" "inventory" {
  filename = "inventory.ini"
  content  = templatefile("inventory.tftpl", { ips = aws_instance.web[*].public_ip })
}
resource "terraform_data" "playbook" {
  provisioner "local-exec" {
    command = "ANSIBLE_HOST_KEY_CHECKING=False ansible-playbook -i \${local_file.inventory.filename} site.yml"
  }
}\n`,
    'inventory.tftpl': `[web]\n%{ for index, ip in ips ~}\nweb\${index} ansible_host=\${ip} ansible_user=ubuntu\n%{ endfor ~}\n`,
    'site.yml': '- hosts: web\n  gather_facts: false\n  tasks:\n    - wait_for_connection:\n    - ping:\n',
  });
}

/** Creates `count` Terragrunt units that share an include, a module and a dependency on one network unit. */
export function createTerragruntRepository(count: number) {
  const include = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n';
  const buildUnit = (index: number) => `${include}terraform {\n  source = "../../modules/web"\n}
dependency "network" {\n  config_path = "../network"\n}
inputs = {
  name      = "web${index}"
  subnet_id = dependency.network.outputs.subnet_id
  group_id  = dependency.network.outputs.group_id
}\n`;
  return createDirectoryWithFiles({
    'root.hcl': `inputs = {\n  office = "${CALLER_IP}/32"\n}\n`,
    'modules/network/main.tf': `variable "office" {}\n${buildNetwork('var.office')}
output "subnet_id" { value = aws_subnet.main.id }
output "group_id" { value = aws_security_group.ssh.id }\n`,
    'modules/web/main.tf': `variable "name" {}\nvariable "subnet_id" {}\nvariable "group_id" {}
${buildInstance('web', buildRemoteExec(`echo \${var.name}`), 'var.group_id', 'var.subnet_id')}`,
    'live/network/terragrunt.hcl': `${include}terraform {\n  source = "../../modules/network"\n}\n`,
    ...Object.fromEntries(
      Array.from({ length: count }, (_, index) => [`live/web${index}/terragrunt.hcl`, buildUnit(index)]),
    ),
  });
}

/** Creates a Packer template with one build of `count` sources. */
export function createPackerDirectory(count: number) {
  const buildSource = (index: number) => `source "amazon-ebs" "image${index}" {
  ami_name      = "image${index}"
  region        = "eu-west-1"
  source_ami    = "${DEMO_IDS.image}"
  instance_type = "t3.micro"
  ssh_username  = "ubuntu"
}\n`;
  return createDirectoryWithFiles({
    'main.pkr.hcl': `${repeatText(count, buildSource)}build {
  sources = [${repeatText(count, (index) => `"source.amazon-ebs.image${index}", `)}]
  provisioner "shell" {
    inline = ["echo \${source.name}"]
  }
}\n`,
  });
}

/** Creates `count` instances, each with its own security group, which blocks the caller. */
export function createBlockedDirectory(count: number) {
  const buildHost = (index: number) =>
    buildSecurityGroup(`web${index}`, '"192.0.2.1/32"') +
    buildInstance(`web${index}`, buildRemoteExec(), `aws_security_group.web${index}.id`);
  return createDirectoryWithFiles({ 'main.tf': buildNetwork() + repeatText(count, buildHost) });
}
