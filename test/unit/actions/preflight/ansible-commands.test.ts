// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are Terraform templates
import { expect, test } from 'vitest';
import {
  buildLocalFile,
  type CommandCase,
  KEY_PATH,
  PRIVATE_IP,
  PUBLIC_IP,
  summarizeCommandCase,
} from '../../../support/local-commands.ts';
import { buildInstance } from '../../../support/preflight.ts';

const ANSIBLE = `ANSIBLE_HOST_KEY_CHECKING=False ansible-playbook -u ubuntu --private-key ${KEY_PATH}`;
const WITH_HOST_LIST = `${ANSIBLE} -i '${PUBLIC_IP},' site.yml`;
const WITH_INVENTORY = `${ANSIBLE} -i hosts site.yml`;
const PLAYBOOK = '- hosts: all\n  tasks:\n    - ping:\n';
const BLOCKED = ['fail', 'error security-group-blocks'];
const WRONG_USER = ['fail', 'error connection-user-wrong'];
const UNKNOWN = ['unknown', 'warning connection-unknown'];

test.each<CommandCase>([
  { name: 'a host list', command: WITH_HOST_LIST, expected: ['ok'] },
  { name: 'extra variables', command: `${WITH_HOST_LIST} -e ansible_port=2222`, expected: BLOCKED },
  { name: 'a playbook that cannot be read', command: `${ANSIBLE} -i ${PUBLIC_IP}:2222, other.yml`, expected: BLOCKED },
  {
    name: 'an ad hoc command',
    command: `ansible all -i ${PUBLIC_IP}, -m ping -u admin --key-file ${KEY_PATH} --ssh-common-args='-o StrictHostKeyChecking=no'`,
    expected: WRONG_USER,
  },
  {
    name: 'a missing comma',
    command: `${ANSIBLE} -i ${PUBLIC_IP} site.yml`,
    expected: ['fail', 'error ansible-inventory-comma-missing'],
  },
  {
    name: 'host key checking',
    command: WITH_HOST_LIST.replace('False', 'True'),
    expected: ['ok', 'warning local-ssh-host-key-prompt'],
  },
  {
    name: 'ansible.cfg in another directory',
    command: `cd ansible && ansible-playbook -i ${PUBLIC_IP}, ../site.yml`,
    files: {
      'ansible/ansible.cfg':
        '[defaults]\nhost_key_checking = False\nremote_user = admin\nprivate_key_file = ../deploy.pem\n',
    },
    expected: WRONG_USER,
  },
  {
    name: 'an inventory from templatefile',
    command: WITH_INVENTORY,
    configuration: buildLocalFile(
      'hosts',
      'hosts',
      'templatefile("hosts.tftpl", { ips = aws_instance.web[*].public_ip })',
    ),
    files: { 'hosts.tftpl': '[web]\n%{ for ip in ips ~}\n${ip} ansible_user=admin\n%{ endfor ~}\n' },
    expected: WRONG_USER,
  },
  {
    name: 'an inventory from yamlencode',
    command: `${ANSIBLE} -i hosts.yml site.yml`,
    configuration: buildLocalFile(
      'hosts',
      'hosts.yml',
      'yamlencode({ all = { hosts = { web = { ansible_host = aws_instance.web.private_ip } } } })',
    ),
    expected: ['fail', 'error private-host-from-outside'],
  },
  {
    name: 'an inventory that the command writes',
    command: `echo "[web]" > hosts\necho "${PUBLIC_IP} ansible_port=2222" >> hosts\n${WITH_INVENTORY}`,
    files: { hosts: 'stale.example.com\n' },
    expected: BLOCKED,
  },
  {
    name: 'an inventory in a here-document',
    command: `cat > hosts <<EOF\n[web]\n${PUBLIC_IP}\n[db]\n${PRIVATE_IP}\nEOF\n${WITH_INVENTORY} --limit web`,
    expected: ['ok'],
  },
  { name: 'an inventory from another program', command: `./list.py > hosts\n${WITH_INVENTORY}`, expected: UNKNOWN },
  {
    name: 'an inventory that is written afterwards',
    command: WITH_INVENTORY,
    configuration: buildLocalFile('hosts', 'hosts', `"${PUBLIC_IP} # \${terraform_data.setup.id}"`),
    expected: UNKNOWN,
  },
  {
    name: 'joined addresses',
    command: `${ANSIBLE} -i '\${join(",", aws_instance.web[*].public_ip)},' -u admin site.yml`,
    expected: WRONG_USER,
  },
  {
    name: 'an inventory from formatlist',
    command: WITH_INVENTORY,
    configuration: buildLocalFile(
      'hosts',
      'hosts',
      'join("\\n", formatlist("%s ansible_port=2222", [aws_instance.web.public_ip]))',
    ),
    expected: BLOCKED,
  },
  {
    name: 'a jump host in group variables',
    command: WITH_INVENTORY,
    configuration:
      buildInstance('bastion') +
      buildLocalFile(
        'hosts',
        'hosts',
        `<<EOF\n${PRIVATE_IP}\n[all:vars]\nansible_ssh_common_args='-o ProxyCommand="ssh -W %h:%p -o StrictHostKeyChecking=no -i deploy.pem admin@\${aws_instance.bastion.public_ip}"'\nEOF`,
      ),
    expected: WRONG_USER,
  },
  { name: 'a missing inventory', command: WITH_INVENTORY, expected: UNKNOWN },
  {
    name: 'a dynamic inventory',
    command: `${ANSIBLE} -i aws_ec2.yml site.yml`,
    files: { 'aws_ec2.yml': 'plugin: amazon.aws.aws_ec2\n' },
    expected: UNKNOWN,
  },
  { name: 'a local connection', command: `${ANSIBLE} -c local -i ${PRIVATE_IP}, site.yml`, expected: ['ok'] },
  {
    name: 'a local play',
    command: 'ansible-playbook site.yml',
    files: { 'site.yml': PLAYBOOK.replace('all', 'localhost') },
    expected: ['ok'],
  },
  { name: 'a syntax check', command: `${WITH_INVENTORY} --syntax-check; ansible-galaxy install a`, expected: ['ok'] },
  { name: 'no wait', command: WITH_HOST_LIST, isFirstConnection: true, expected: ['ok', 'warning local-ssh-no-wait'] },
  {
    name: 'wait_for_connection',
    command: WITH_HOST_LIST,
    isFirstConnection: true,
    files: { 'site.yml': '- hosts: all\n  gather_facts: false\n  tasks:\n    - wait_for_connection:\n    - ping:\n' },
    expected: ['ok'],
  },
])('evaluates Ansible with $name', async (commandCase) => {
  const files = { 'site.yml': PLAYBOOK, ...commandCase.files };
  expect(await summarizeCommandCase({ ...commandCase, files })).toEqual(commandCase.expected);
});
