import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as fc from 'fast-check';
import { DEMO_IDS } from '../../src/cli/demo/account.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../support/cli.ts';

const RESOURCES_PER_STACK = 10;

function buildStack(name: string, octet: number) {
  return `
resource "aws_vpc" "${name}" {
  cidr_block = "10.${octet}.0.0/16"
}
resource "aws_internet_gateway" "${name}" {
  vpc_id = aws_vpc.${name}.id
}
resource "aws_subnet" "${name}" {
  vpc_id                  = aws_vpc.${name}.id
  cidr_block              = cidrsubnet(aws_vpc.${name}.cidr_block, 8, ${octet})
  map_public_ip_on_launch = true
}
resource "aws_route_table" "${name}" {
  vpc_id = aws_vpc.${name}.id
}
resource "aws_route" "${name}" {
  route_table_id         = aws_route_table.${name}.id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.${name}.id
}
resource "aws_route_table_association" "${name}" {
  subnet_id      = aws_subnet.${name}.id
  route_table_id = aws_route_table.${name}.id
}
resource "aws_security_group" "${name}" {
  vpc_id = aws_vpc.${name}.id
}
resource "aws_vpc_security_group_ingress_rule" "${name}" {
  security_group_id = aws_security_group.${name}.id
  ip_protocol       = "tcp"
  from_port         = 22
  to_port           = 22
  cidr_ipv4         = var.office
}
resource "aws_key_pair" "${name}" {
  public_key = tls_private_key.deploy.public_key_openssh
}
resource "aws_instance" "${name}" {
  ami                    = "ami-0abc123def4567890"
  instance_type          = "t3.micro"
  subnet_id              = aws_subnet.${name}.id
  vpc_security_group_ids = [aws_security_group.${name}.id]
  key_name               = aws_key_pair.${name}.key_name
  connection {
    host        = self.public_ip
    user        = "ubuntu"
    private_key = tls_private_key.deploy.private_key_openssh
  }
  provisioner "remote-exec" {
    inline = ["sudo hostnamectl set-hostname ${name}"]
  }
}`;
}

/** Creates a directory with `networkHcl` and one instance with a provisioner, in `subnetId` and `securityGroupId`. */
export function createInstanceDirectory(subnetId: string, securityGroupId: string, networkHcl: string) {
  const directory = createScratchDirectory();
  const instance = `
resource "aws_instance" "web" {
  ami                    = "${DEMO_IDS.image}"
  instance_type          = "t3.micro"
  key_name               = "deploy"
  subnet_id              = ${subnetId}
  vpc_security_group_ids = [${securityGroupId}]
  associate_public_ip_address = true
  connection {
    host = self.public_ip
    user = "ubuntu"
  }
  provisioner "remote-exec" {
    inline = ["true"]
  }
}
`;
  writeFileSync(join(directory, 'main.tf'), networkHcl + instance);
  return directory;
}

/** Creates a directory of `resourceCount` resources: correctly configured VPCs, each with one provisioned instance. */
export async function generateStackDirectory(resourceCount: number, seed: number) {
  const octets = await fc.sample(fc.nat(255), { seed, numRuns: resourceCount / RESOURCES_PER_STACK });
  const directory = createScratchDirectory();
  const sharedHcl =
    'variable "office" {\n  default = "203.0.113.0/24"\n}\nresource "tls_private_key" "deploy" {\n  algorithm = "ED25519"\n}';
  writeFileSync(
    join(directory, 'main.tf'),
    [sharedHcl, ...octets.map((octet, index) => buildStack(`s${index}`, octet)), ''].join('\n'),
  );
  return directory;
}

export function execTerraform(directory: string, ...args: string[]) {
  return promisify(execFile)('terraform', args, { cwd: directory, env: buildIsolatedEnv({ CHECKPOINT_DISABLE: '1' }) });
}

export function initializeTerraform(directory: string) {
  return execTerraform(directory, 'init', `-plugin-dir=${process.env.SSHWHY_LAB_TOOLS}/plugins`);
}
