import { fixPaths } from '../../src/actions/preflight/fix/index.ts';
import type { PreflightRunRequest } from '../../src/model/preflight.ts';
import { buildIsolatedEnv } from './cli.ts';
import { CALLER } from './preflight.ts';

/** An instance of the base configuration that passes, formatted as by `terraform fmt`. */
export const HEALTHY_INSTANCE = `resource "aws_instance" "web" {
  ami                    = data.aws_ami.ubuntu.id
  instance_type          = "t3.micro"
  subnet_id              = aws_subnet.front.id
  vpc_security_group_ids = [aws_security_group.ssh.id]
  key_name               = aws_key_pair.deploy.key_name

  connection {
    private_key = tls_private_key.deploy.private_key_openssh
    host        = self.public_ip
    user        = "ubuntu"
  }

  provisioner "remote-exec" {
    inline = ["true"]
  }
}
`;
export const WRONG_USER_INSTANCE = HEALTHY_INSTANCE.replace('"ubuntu"', '"admin"');

/** Removes the line of each argument in `names` from `text`. */
export function removeArguments(text: string, ...names: string[]) {
  return text.replace(new RegExp(`^ +(${names.join('|')}) +=.*\n`, 'gm'), '');
}

const ELASTIC_IP_CONFIGURATION = `${HEALTHY_INSTANCE.split('\n\n')[0]}
  count                  = 2
}

resource "aws_eip" "web" {
  count    = 2
  instance = aws_instance.web[count.index].id
}

resource "terraform_data" "setup" {
  count      = 2
  depends_on = [aws_eip.web]

  ${HEALTHY_INSTANCE.slice(HEALTHY_INSTANCE.indexOf('connection')).replace('self', 'aws_eip.web[count.index]')}`;
const DESTROY_INSTANCE = removeArguments(HEALTHY_INSTANCE, 'private_key')
  .replace('host        =', 'host =')
  .replace('user        =', 'user =')
  .replace('inline =', 'when   = destroy\n    inline =');
const buildUserVariable = (user: string) =>
  `variable "user" {\n  default = "${user}"\n}\n\nlocals {\n  user = var.user\n}\n\n${HEALTHY_INSTANCE.replace('"ubuntu"', 'local.user')}`;
const appendToInstance = (text: string, code: string) => text.replace(/\}\n$/, `\n  ${code}\n}\n`);

const NAT_CONFIGURATION = `resource "aws_eip" "nat" {}

resource "aws_nat_gateway" "main" {
  allocation_id = aws_eip.nat.id
  subnet_id     = aws_subnet.front.id
}

resource "aws_subnet" "back" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.8.2.0/24"
}

resource "aws_route_table" "back" {
  vpc_id = aws_vpc.main.id
}

resource "aws_route" "nat" {
  route_table_id         = aws_route_table.back.id
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = aws_nat_gateway.main.id
}

resource "aws_route_table_association" "back" {
  subnet_id      = aws_subnet.back.id
  route_table_id = aws_route_table.back.id
}

${HEALTHY_INSTANCE.split('\n\n')[0]?.replace('front', 'back')}

  user_data = "#!/bin/bash\\napt-get update\\napt-get install -y nginx\\n"
}
`;

/** Each `original` is the `main.tf` of the base configuration, and `expected` is that file after `--fix`. */
export const ASSIGNMENT_CASES = [
  { name: 'a wrong user', original: WRONG_USER_INSTANCE, expected: HEALTHY_INSTANCE },
  { name: 'a missing user', original: removeArguments(HEALTHY_INSTANCE, 'user'), expected: HEALTHY_INSTANCE },
  { name: 'a user from a variable', original: buildUserVariable('admin'), expected: buildUserVariable('ubuntu') },
  {
    name: 'a missing host that hides a missing user',
    original: removeArguments(HEALTHY_INSTANCE, 'host', 'user'),
    expected: HEALTHY_INSTANCE,
  },
  { name: 'a private host', original: HEALTHY_INSTANCE.replace('public_ip', 'private_ip'), expected: HEALTHY_INSTANCE },
  {
    name: 'a missing key_name',
    original: removeArguments(HEALTHY_INSTANCE, 'key_name'),
    expected: appendToInstance(
      removeArguments(HEALTHY_INSTANCE, 'key_name'),
      'key_name = aws_key_pair.deploy.key_name',
    ),
  },
  {
    name: 'a stale host in each instance of a block',
    original: ELASTIC_IP_CONFIGURATION.replace('aws_eip.web[count', 'aws_instance.web[count'),
    expected: ELASTIC_IP_CONFIGURATION,
  },
  {
    name: 'a missing depends_on',
    original: DESTROY_INSTANCE,
    expected: appendToInstance(
      DESTROY_INSTANCE,
      'depends_on = [aws_internet_gateway.main, aws_route_table_association.front, aws_route.out]',
    ),
  },
  {
    name: 'a download before the NAT gateway exists',
    original: NAT_CONFIGURATION,
    expected: appendToInstance(
      NAT_CONFIGURATION,
      'depends_on = [aws_nat_gateway.main, aws_route.nat, aws_route_table_association.back]',
    ),
  },
  {
    name: 'an incomplete depends_on',
    original: appendToInstance(DESTROY_INSTANCE, 'depends_on = [aws_route.out]'),
    expected: appendToInstance(DESTROY_INSTANCE, 'depends_on = [aws_route.out, aws_route_table_association.front]'),
  },
];

/** Runs an offline `preflight --fix` of `path`. */
export function runFix(path: string, request: Partial<PreflightRunRequest> = {}) {
  return fixPaths({
    paths: [path],
    variables: [],
    env: buildIsolatedEnv({ SSH_AUTH_SOCK: '/nonexistent' }),
    offline: true,
    requireSsh: false,
    localExecution: false,
    source: CALLER,
    timeoutMs: 20_000,
    ...request,
  });
}
