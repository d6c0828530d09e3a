import { describe, expect, test } from 'vitest';
import { buildInstance, buildProvisioner, runPreflight, summarizeReport } from '../../../support/preflight.ts';

const AL2023_AMI = `data "aws_ami" "al2023" {
  most_recent = true
  owners      = ["amazon"]
  filter {
    name   = "name"
    values = ["al2023-ami-2023.*-x86_64"]
  }
}
`;
const USER_DATA = 'user_data = file("boot.txt")\n';
const buildBashScript = (body: string) => `#!/bin/bash\n${body}\n`;

async function listFindings(text: string, { image = 'ubuntu', connection = '' } = {}) {
  const resources = buildInstance('web', USER_DATA + buildProvisioner('self.public_ip', connection));
  const configuration = AL2023_AMI + resources.replace('aws_ami.ubuntu', `aws_ami.${image}`);
  const { findings } = await runPreflight(configuration, {}, { 'boot.txt': text });
  return findings
    .filter(({ layer, severity }) => layer === 'user-data' && severity !== 'note')
    .map(({ severity, code, location }) => `${severity} ${code} at line ${location?.line}`);
}

test.each([
  {
    script: 'apt-get update && apt-get install -y nginx',
    image: 'al2023',
    expected: ['error user-data-wrong-package-manager at line 2'],
  },
  {
    script: 'amazon-linux-extras install -y docker\nyum install -y git',
    image: 'al2023',
    expected: ['error user-data-wrong-package-manager at line 2'],
  },
  { script: 'yum install -y git', image: 'ubuntu', expected: ['error user-data-wrong-package-manager at line 2'] },
  {
    script: 'yum install -y git\napt-get install -y git',
    image: 'ubuntu',
    expected: ['warning user-data-wrong-package-manager at line 2'],
  },
  { script: 'command -v apt-get && apt-get install -y git', image: 'al2023', expected: [] },
  { script: 'apt-get install -y git || dnf install -y git', image: 'al2023', expected: [] },
  { script: 'if [ -f /etc/debian_version ]; then apt-get update; fi', image: 'al2023', expected: [] },
  { script: 'apt-get install nginx', image: 'ubuntu', expected: ['error user-data-prompt at line 2'] },
  { script: 'apt-get install jq', image: 'ubuntu', expected: ['warning user-data-prompt at line 2'] },
  {
    script: 'apt-get -qq install nginx\nyes | apt-get upgrade\napt-get $FLAGS install nginx',
    image: 'ubuntu',
    expected: [],
  },
  { script: 'read -p "Name: " name', image: 'ubuntu', expected: ['warning user-data-prompt at line 2'] },
  { script: 'while read line; do echo "$line"; done </etc/hosts\nread a <<<b', image: 'ubuntu', expected: [] },
  { script: 'sudo su - app', image: 'ubuntu', expected: ['warning user-data-sudo-su at line 2'] },
  {
    script: 'sudo su - app -c id\nsudo su - app <<EOF\nid\nEOF\necho id | su app\nsudo -iu app id',
    image: 'ubuntu',
    expected: [],
  },
  { script: 'ufw allow 80/tcp\nufw enable', image: 'ubuntu', expected: ['error user-data-shuts-ssh-out at line 3'] },
  { script: 'ufw --force enable\nufw allow OpenSSH', image: 'ubuntu', expected: [] },
  { script: 'ufw allow from 203.0.113.7\nufw enable', image: 'ubuntu', expected: [] },
  { script: 'ufw allow "$PORT"\nufw enable', image: 'ubuntu', expected: [] },
  {
    script: 'iptables -A INPUT -i lo -j ACCEPT\niptables -P INPUT DROP',
    image: 'ubuntu',
    expected: ['error user-data-shuts-ssh-out at line 3'],
  },
  { script: 'iptables -P INPUT DROP\niptables -A INPUT -p tcp --dport 22 -j ACCEPT', image: 'ubuntu', expected: [] },
  {
    script: 'iptables -A INPUT -j DROP\niptables -A INPUT -p tcp --dport 22 -j ACCEPT',
    image: 'ubuntu',
    expected: ['error user-data-shuts-ssh-out at line 2'],
  },
  { script: 'iptables -A INPUT -s 192.0.2.1 -j DROP', image: 'ubuntu', expected: [] },
  {
    script: 'firewall-cmd --permanent --remove-service=ssh\nfirewall-cmd --reload',
    image: 'al2023',
    expected: ['error user-data-shuts-ssh-out at line 2'],
  },
  { script: 'firewall-cmd --add-service=http', image: 'al2023', expected: [] },
  {
    script: "sed -i 's/#Port 22/Port 2222/' /etc/ssh/sshd_config\nsystemctl restart sshd",
    image: 'al2023',
    expected: ['error user-data-shuts-ssh-out at line 2'],
  },
  {
    script: 'echo "Port 2222" >>/etc/ssh/sshd_config',
    image: 'al2023',
    expected: ['warning user-data-shuts-ssh-out at line 2'],
  },
  {
    script: "sed -i 's/^Port 22/Port 2222/' /etc/ssh/sshd_config\nsystemctl restart sshd",
    image: 'al2023',
    expected: [],
  },
  {
    script: 'echo "AllowUsers app" | tee -a /etc/ssh/sshd_config\nservice ssh restart',
    image: 'ubuntu',
    expected: ['error user-data-shuts-ssh-out at line 2'],
  },
  {
    script: 'echo "AllowUsers app ubuntu@10.*" >>/etc/ssh/sshd_config\nservice ssh restart',
    image: 'ubuntu',
    expected: [],
  },
  {
    script: 'PORT=2222\necho "Port $PORT" >>/etc/ssh/sshd_config\nservice sshd restart',
    image: 'al2023',
    expected: ['error user-data-shuts-ssh-out at line 3'],
  },
  { script: 'PORT=80\nread PORT <a\nufw allow $PORT\nufw enable', image: 'ubuntu', expected: [] },
  { script: 'PORT=80\nufw allow ${PORT/80/22}\nufw enable', image: 'ubuntu', expected: [] },
  { script: 'chmod -R 777 /home/ubuntu', image: 'ubuntu', expected: ['error user-data-shuts-ssh-out at line 2'] },
  { script: 'chmod -R 777 /home/ubuntu\nchmod -R go-w /home/ubuntu', image: 'ubuntu', expected: [] },
  { script: 'chmod 777 /home/ubuntu/app /home/app', image: 'ubuntu', expected: [] },
  {
    script: 'install() { apt-get update; }\nmain() { install; }\nmain',
    image: 'al2023',
    expected: ['error user-data-wrong-package-manager at line 2'],
  },
  { script: 'install() { [ -f a ] || return; apt-get update; }\ninstall', image: 'al2023', expected: [] },
  { script: 'sudo -u app bash\nid', image: 'ubuntu', expected: ['warning user-data-sudo-su at line 2'] },
  {
    script: 'cloud-init status --wait || true\ntouch /tmp/ready',
    image: 'ubuntu',
    expected: ['error user-data-waits-for-itself at line 2'],
  },
  { script: '(cloud-init status --wait; id) &\ntimeout 5 cloud-init status --wait', image: 'ubuntu', expected: [] },
  { script: 'packages:\n  - nginx', image: 'ubuntu', expected: ['error user-data-shell-syntax at line 2'] },
  { script: 'systemctl disable --now sshd', image: 'al2023', expected: ['error user-data-shuts-ssh-out at line 2'] },
  { script: 'systemctl stop sshd\nsystemctl start sshd', image: 'al2023', expected: [] },
])('reports $expected for $script on $image', async ({ script, image, expected }) => {
  expect(await listFindings(buildBashScript(script), { image })).toEqual(expected);
});

test('accepts moving sshd to the port of the connection block', async () => {
  const text = buildBashScript("sed -i 's/#Port 22/Port 2222/' /etc/ssh/sshd_config\nsystemctl restart sshd");
  expect(await listFindings(text, { image: 'al2023', connection: 'port = 2222' })).toEqual([]);
});

test('reports line numbers within a cloud-config', async () => {
  const files = 'write_files:\n  - path: /etc/ssh/sshd_config.d/a.conf\n    content: |\n      AllowUsers app\n';
  expect(await listFindings(`#cloud-config\n${files}`)).toEqual(['error user-data-shuts-ssh-out at line 5']);
  const runcmd = '#cloud-config\npackages: [git]\nruncmd:\n  - [echo, "it\'s"]\n  - cat <<< a\n';
  expect(await listFindings(runcmd)).toEqual(['error user-data-shell-syntax at line 5']);
  expect(await listFindings(runcmd, { image: 'al2023' })).toEqual([]);
});

test.each([
  ['file("boot.tftpl")', ['ok', 'warning user-data-shell-syntax']],
  ['templatefile("boot.tftpl", { site = "a" })', ['ok']],
])('checks a template that is read with %s', async (expression, expected) => {
  const report = await runPreflight(
    buildInstance('web', `user_data = ${expression}`),
    {},
    { 'boot.tftpl': buildBashScript('echo ${site}') },
  );
  expect(summarizeReport(report)).toEqual(expected);
});

test.each([
  { scriptLine: 'id', permissions: '', command: '/a.sh', expected: ['error user-data-shell-syntax at line 6'] },
  { scriptLine: 'id', permissions: '', command: 'chmod +x /a.sh; /a.sh', expected: [] },
  { scriptLine: 'id', permissions: "permissions: '0755'", command: '/a.sh', expected: [] },
  {
    scriptLine: 'yum install -y git',
    permissions: '',
    command: 'bash /a.sh',
    expected: ['error user-data-wrong-package-manager at line 4'],
  },
  { scriptLine: 'yum install -y git', permissions: '', command: 'sed -i s/yum/apt/ /a.sh; bash /a.sh', expected: [] },
  { scriptLine: 'yum install -y git', permissions: '', command: 'id', expected: [] },
  { scriptLine: 'a=(b)', permissions: '', command: 'sh /a.sh', expected: ['error user-data-shell-syntax at line 4'] },
  { scriptLine: 'a=(b)', permissions: '', command: 'bash /a.sh', expected: [] },
])(
  'checks a write_files script with $scriptLine, run by $command',
  async ({ scriptLine, permissions, command, expected }) => {
    const file = `write_files:\n  - path: /a.sh\n    content: "#!/bin/bash\\n${scriptLine}"\n    ${permissions}\n`;
    expect(await listFindings(`#cloud-config\n${file}runcmd: ["${command}"]\n`)).toEqual(expected);
  },
);

test.each([
  ['${tls_private_key.deploy.private_key_pem}', ['fail', 'error user-data-invalid-yaml']],
  ['${indent(6, tls_private_key.deploy.private_key_pem)}', ['ok']],
  ['${base64encode(tls_private_key.deploy.private_key_pem)}', ['ok']],
  ['${replace(tls_private_key.deploy.private_key_pem, "\\n", "")}', ['ok']],
  ['${jsonencode(tls_private_key.deploy.private_key_pem)}', ['ok']],
  ['${tls_private_key.deploy.public_key_openssh}', ['ok']],
])('checks a generated key in a YAML block scalar: %s', async (value, expected) => {
  const text = `#cloud-config\nwrite_files:\n  - path: /a\n    content: |\n      ${value}\n`;
  expect(summarizeReport(await runPreflight(buildInstance('web', `user_data = <<END\n${text}END\n`)))).toEqual(
    expected,
  );
});

test.each([
  'templatefile("boot.tftpl", merge({}, { for k, v in { key = tls_private_key.deploy.private_key_pem } : k => indent(6, v) }))',
  'templatefile("boot.tftpl", { key = join("\\n      ", split("\\n", tls_private_key.deploy.private_key_pem)) })',
  'templatefile("boot.tftpl", { key = indent(6, tls_private_key.deploy.private_key_pem) })',
  '"#cloud-config\\n${yamlencode({ write_files = [{ path = "/a", content = tls_private_key.deploy.private_key_pem }] })}"',
  '"#cloud-config\\n${jsonencode({ write_files = [{ path = "/a", content = tls_private_key.deploy.private_key_pem }] })}"',
])('accepts a generated key that is escaped for YAML: %s', async (expression) => {
  const files = { 'boot.tftpl': '#cloud-config\nwrite_files:\n  - path: /a\n    content: |\n      ${key}\n' };
  expect(summarizeReport(await runPreflight(buildInstance('web', `user_data = ${expression}`), {}, files))).toEqual([
    'ok',
  ]);
});

describe('outbound internet access', () => {
  const buildSecurityGroup = (port?: number) => `resource "aws_security_group" "restricted" {
  vpc_id = aws_vpc.main.id
  ${port ? `egress {\n protocol = "tcp"\n from_port = ${port}\n to_port = ${port}\n cidr_blocks = ["0.0.0.0/0"]\n}` : ''}
}
`;
  const buildNatNetwork = (natSubnet: string, body: string) => `resource "aws_subnet" "back" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.8.2.0/24"
}
resource "aws_eip" "nat" {}
resource "aws_nat_gateway" "main" {
  subnet_id     = aws_subnet.${natSubnet}.id
  allocation_id = aws_eip.nat.id
}
resource "aws_route_table" "back" {
  vpc_id = aws_vpc.main.id
  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.main.id
  }
}
resource "aws_route_table_association" "back" {
  subnet_id      = aws_subnet.back.id
  route_table_id = aws_route_table.back.id
}
${buildInstance('web', body).replace('aws_subnet.front', 'aws_subnet.back')}`;
  const USER_DATA_WITH_DEPENDENCY = `${USER_DATA}depends_on = [aws_route_table_association.back]`;
  const runWithScript = (resources: string, body = 'apt-get update') =>
    runPreflight(resources, {}, { 'boot.txt': buildBashScript(body) });
  const restrictedInstance = buildInstance('web', USER_DATA, '[aws_security_group.restricted.id]');
  const privateInstance = buildInstance('web', `${USER_DATA}associate_public_ip_address = false`);

  test('reports a security group without egress rules, with a verified fix', async () => {
    const report = await runWithScript(
      buildSecurityGroup() + restrictedInstance,
      'apt-get update\ncurl https://example.com/a',
    );
    expect(summarizeReport(report)).toEqual(['fail', 'error no-way-out']);
    const [{ layer, message, fix }] = report.findings;
    expect([layer, fix?.verified]).toEqual(['security-group', true]);
    expect(message).toContain('boot.txt:2');
    expect(fix?.terraform).toMatch(/80[\s\S]*443/);
  });

  test.each([
    {
      name: 'egress allows the required port',
      configuration: buildSecurityGroup(80) + restrictedInstance,
      script: 'apt-get update',
      expected: ['ok'],
    },
    {
      name: 'egress allows only another port',
      configuration: buildSecurityGroup(443) + restrictedInstance,
      script: 'apt-get update',
      expected: ['fail', 'error no-way-out'],
    },
    {
      name: 'the script sets a proxy',
      configuration: buildSecurityGroup() + restrictedInstance,
      script: 'export http_proxy=http://10.8.0.9:3128\napt-get update',
      expected: ['ok'],
    },
    {
      name: 'the script calls only the metadata service',
      configuration: buildSecurityGroup() + restrictedInstance,
      script: 'curl http://169.254.169.254/latest',
      expected: ['ok'],
    },
    {
      name: 'the download is allowed to fail',
      configuration: buildSecurityGroup() + restrictedInstance,
      script: 'curl https://example.com || true',
      expected: ['ok', 'warning no-way-out'],
    },
    {
      name: 'the instance has no public IP',
      configuration: privateInstance,
      script: 'apt-get update',
      expected: ['fail', 'error no-way-out'],
    },
    {
      name: 'a VPC endpoint exists',
      configuration: `${privateInstance}resource "aws_vpc_endpoint" "s3" {}`,
      script: 'aws s3 cp s3://a/b .',
      expected: ['ok'],
    },
    {
      name: 'an Elastic IP is associated after launch',
      configuration: `${privateInstance}resource "aws_eip" "web" {\n instance = aws_instance.web.id\n}`,
      script: 'apt-get update',
      expected: ['ok', 'warning way-out-late'],
    },
    {
      name: 'the instance depends on its NAT route',
      configuration: buildNatNetwork('front', USER_DATA_WITH_DEPENDENCY),
      script: 'apt-get update',
      expected: ['ok'],
    },
    {
      name: 'the instance does not depend on its NAT route',
      configuration: buildNatNetwork('front', USER_DATA),
      script: 'apt-get update',
      expected: ['ok', 'warning way-out-late'],
    },
    {
      name: 'the NAT gateway is in the private subnet',
      configuration: buildNatNetwork('back', USER_DATA_WITH_DEPENDENCY),
      script: 'apt-get update',
      expected: ['fail', 'error no-way-out'],
    },
  ])('$name', async ({ configuration, script, expected }) => {
    expect(summarizeReport(await runWithScript(configuration, script))).toEqual(expected);
  });

  test("checks the network ACL of the NAT gateway's subnet", async () => {
    const acl =
      'resource "aws_network_acl" "deny_all" {\n vpc_id = aws_vpc.main.id\n subnet_ids = [aws_subnet.front.id]\n}';
    const { findings } = await runWithScript(buildNatNetwork('front', USER_DATA_WITH_DEPENDENCY) + acl);
    expect(findings[0]).toMatchObject({ code: 'no-way-out', layer: 'nacl', fix: { verified: true } });
  });

  test('reports only a note when the subnet is unknown', async () => {
    const report = await runWithScript(
      buildInstance('web', USER_DATA).replace('aws_subnet.front.id', '"subnet-0123456789abcdef0"'),
    );
    expect(report.verdict).toBe('ok');
    expect(report.findings.map(({ code }) => code)).toContain('way-out-unknown');
  });
});
