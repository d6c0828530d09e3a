import { describe, expect, test } from 'vitest';
import { buildInstance, runPreflight, summarizeReport } from '../../../support/preflight.ts';
import { buildPublicKey } from '../../../support/public-keys.ts';
import { buildFileProvisioner, buildInlineProvisioner } from '../../../support/script-cases.ts';

const UNMODELED = 'warning ssh-change-unmodeled';
const POSSIBLE_LOCKOUT = 'warning user-data-shuts-ssh-out';
const LOCKOUT = 'error user-data-shuts-ssh-out';
const KEYS = '/home/ubuntu/.ssh/authorized_keys';
const SSHD_CONFIG = '/etc/ssh/sshd_config';
const CONNECTION =
  'connection {\n host = self.public_ip\n user = "ubuntu"\n private_key = tls_private_key.deploy.private_key_openssh\n}\n';
const LATER_CONNECTION = buildInlineProvisioner('id');

const buildUserData = (content: string) =>
  `user_data = ${JSON.stringify(`${content}\n`).replaceAll('${', () => '$${')}\n`;
const appendSettings = (lines: string) => `cat >>${SSHD_CONFIG} <<EOF\n${lines}\nEOF\nsystemctl restart ssh`;
const checkInstance = (body: string, files: Record<string, string> = {}) =>
  runPreflight(buildInstance('web', CONNECTION + body), {}, files);

/** Lists the verdict and the findings about lockouts. */
async function summarizeInstance(body: string, files?: Record<string, string>) {
  const [verdict, ...findings] = summarizeReport(await checkInstance(body, files));
  return [verdict, ...findings.filter((finding) => /unmodeled|shuts-ssh-out/.test(finding))];
}

const checkUserDataScript = (commands: string) =>
  summarizeInstance(buildUserData(`#!/bin/bash\n${commands}`) + LATER_CONNECTION);
const checkRootScript = (commands: string) =>
  summarizeInstance(
    buildFileProvisioner('a.sh', '/tmp/a.sh') + buildInlineProvisioner('sudo bash /tmp/a.sh') + LATER_CONNECTION,
    { 'a.sh': `#!/bin/bash\nset -e\n${commands}\n` },
  );

describe.each([
  { origin: 'user data', check: checkUserDataScript, uncertainVerdict: 'ok' },
  { origin: 'an earlier provisioner', check: checkRootScript, uncertainVerdict: 'unknown' },
])('$origin', ({ check, uncertainVerdict }) => {
  test.each([
    `rm -f ${KEYS}`,
    'rm -rf /home/*/.ssh',
    'cd /home/ubuntu/.ssh && mv authorized_keys old',
    `F=${KEYS}\nsed -i /deploy/d $F`,
    `curl -o ${KEYS} localhost/keys`,
    'find /home -name authorized_keys -delete',
    "su - ubuntu -c 'rm ~/.ssh/authorized_keys'",
    'chown -R www-data:www-data /home/ubuntu',
    `chmod 000 ${KEYS}`,
    'mount /dev/xvdf /home',
    'usermod -s /usr/sbin/nologin ubuntu',
    'usermod ubuntu --shell=/bin/false',
    'for name in games ubuntu; do userdel -r $name; done',
    'chage -E 0 ubuntu',
    'chsh -s $(which nologin) ubuntu',
    'for home in /home/*; do : > "$home/.ssh/authorized_keys"; done',
    'cp -r /opt/overlay/* /etc/',
    'tar xzf /opt/overlay.tgz -C /etc',
    'unzip /opt/ssh.zip -d /etc/ssh/',
    'aws s3 sync s3://bucket/ssh /etc/ssh/',
    'passwd -e ubuntu',
    'usermod -l admin ubuntu',
    "sed -i '/^ubuntu:/s/bash/false/' /etc/passwd",
    appendSettings('Match User ubuntu\n  PubkeyAuthentication no'),
    appendSettings('Match Group sudo\n  ForceCommand internal-sftp'),
    appendSettings('AuthenticationMethods publickey,keyboard-interactive'),
    appendSettings('ListenAddress 127.0.0.1'),
    appendSettings('PermitRootLogn no'),
    `sed -i -E 's/^#?(Port) 22/\\1 2222/' ${SSHD_CONFIG}`,
    `sed -i 's|^#AuthorizedKeysFile.*|AuthorizedKeysFile /etc/keys/%u|' ${SSHD_CONFIG}`,
    `perl -pi -e 's/a/b/' ${SSHD_CONFIG}`,
    `aws s3 cp s3://bucket/config ${SSHD_CONFIG}`,
    'cp /opt/hardening.conf /etc/ssh/sshd_config.d/',
    "printf '[Socket]\\nListenStream=\\nListenStream=2222\\n' >/etc/systemd/system/ssh.socket.d/a.conf",
    'apt-get purge -y openssh-server',
    "echo 'auth required pam_google_authenticator.so' >>/etc/pam.d/sshd",
    'touch /etc/nologin',
    "echo '-:ALL:ALL' >>/etc/security/access.conf",
    "echo 'sshd: 203.0.113.7' >>/etc/hosts.deny",
    'systemctl mask ssh',
    'iptables-restore </opt/rules',
    'iptables -A INPUT -i eth0 -p tcp --dport 22 -j DROP',
    'iptables -A INPUT ! -s 10.0.0.0/8 -j DROP',
    'firewall-cmd --set-default-zone=drop',
  ])('reports an unmodeled write: %s', async (commands) => {
    expect(await check(commands)).toEqual([uncertainVerdict, UNMODELED]);
  });

  test.each([
    'if [ -f /a ]; then ufw --force enable; fi',
    'ufw --force enable || true',
    'ufw allow from 10.0.0.0/8 to any port 22\nufw --force enable',
    'for port in 80 443; do ufw allow $port && echo a; done\nharden() { ufw --force enable; }\nharden',
    `: >${KEYS}`,
    `rm ${KEYS}\necho '${buildPublicKey('other')}' >>${KEYS}`,
  ])('reports a possible lockout: %s', async (commands) => {
    expect(await check(commands)).toEqual([uncertainVerdict, POSSIBLE_LOCKOUT]);
  });

  test.each([
    'for port in 80 443; do ufw allow $port/tcp; done\nufw --force enable',
    'PORTS="80 443"\nfor port in $PORTS; do ufw allow $port; done\nufw --force enable',
    'PORTS=(80 443)\nfor port in "${PORTS[@]}"; do ufw allow $port; done\nufw --force enable',
    `export F=${SSHD_CONFIG}\n. /etc/os-release\necho 'DenyUsers ubuntu' >>$F\nsystemctl restart ssh`,
    'for port in 80 22; do for protocol in udp tcp; do iptables -A INPUT -p $protocol --dport $port -j DROP; done; done',
    `echo 'AllowUsers app' >/tmp/a.conf\ninstall -m 644 /tmp/a.conf ${SSHD_CONFIG}.d/\nsystemctl restart ssh`,
  ])('models a definite lockout: %s', async (commands) => {
    expect(await check(commands)).toEqual(['fail', LOCKOUT]);
  });

  test.each([
    `echo '${buildPublicKey('other')}' >>${KEYS}\nchmod 600 ${KEYS}\nchown -R ubuntu:ubuntu /home/ubuntu/.ssh`,
    `curl localhost/keys | tee -a ${KEYS}`,
    `useradd -m -s /usr/sbin/nologin app\ncp -r /home/ubuntu/.ssh /home/app/\nchown -R app /home/app`,
    'cp app.tar /home/ubuntu\ntar -xf app.tar -C /home/ubuntu\ngit clone localhost:a /home/ubuntu/a\nrm -rf /home/ubuntu/a',
    'chown -R root /home/ubuntu\nchown -R ubuntu /home/ubuntu',
    'chmod -R 775 /home/ubuntu',
    'ssh-keyscan localhost >/home/ubuntu/.ssh/known_hosts',
    'usermod -aG docker ubuntu\nchsh -s /bin/bash ubuntu\npasswd -l ubuntu\ndeluser ubuntu lxd\nuserdel games',
    appendSettings('ClientAliveInterval 60\nPermitRootLogin no\nPasswordAuthentication no\nMaxAuthTries 3'),
    appendSettings('Match User *,!ubuntu\n  ForceCommand internal-sftp'),
    `echo 'Match Group sftp' >>${SSHD_CONFIG}\necho 'ChrootDirectory %h' >>${SSHD_CONFIG}`,
    `sed -i 's/PasswordAuthentication no/PasswordAuthentication yes/g' ${SSHD_CONFIG}`,
    `sed -i -e '/^PermitRootLogin/s/yes/no/' -e '/^X11Forwarding/d' ${SSHD_CONFIG}`,
    `cp ${SSHD_CONFIG} ${SSHD_CONFIG}.bak\ngrep Port ${SSHD_CONFIG}\ncat /etc/passwd ${KEYS}\nsshd -t -f ${SSHD_CONFIG}`,
    `rm ${SSHD_CONFIG}.d/60-cloudimg-settings.conf`,
    "echo 'session required pam_limits.so' >>/etc/pam.d/common-session",
    'rm /etc/ssh/ssh_host_*\nssh-keygen -A',
    'for port in 22 80; do ufw allow $port/tcp; done\nufw default deny incoming\nufw --force enable',
    'ufw allow from 203.0.113.0/24 to any port 22\nufw --force enable',
    'iptables -A INPUT -s 192.0.2.1 -j DROP\niptables -A FORWARD -j DROP\niptables-save >/etc/iptables/rules.v4',
    'iptables -A INPUT -p tcp --dport 22 -j ACCEPT\niptables -A INPUT -i eth0 -j DROP',
    'iptables -A INPUT -i eth0 -p tcp --dport 3306 -j DROP',
    'true || poweroff',
    'tar czf /tmp/a.tgz -C /etc/ssh .',
    'PORTS="80"\nPORTS+=" 22"\nfor port in $PORTS; do ufw allow $port; done\nufw --force enable',
    'mv /run/keys/* /home/ubuntu/.ssh',
    appendSettings('AllowUsers $1'),
    "[ -f /a ] && sh -c 'systemctl stop sshd; reboot'",
  ])('accepts a harmless change: %s', async (commands) => {
    expect(await check(commands)).toEqual(['ok']);
  });
});

test.each([
  { content: 'AllowUsers admin', expected: ['fail', LOCKOUT] },
  { content: 'AuthorizedKeysFile .ssh/authorized_keys\nAllowUsers admin', expected: ['unknown', POSSIBLE_LOCKOUT] },
  { content: 'Match User ubuntu\n ForceCommand false', expected: ['unknown', UNMODELED] },
  { content: 'ClientAliveInterval 60', expected: ['ok'] },
])('follows an upload that is moved into sshd_config.d: $content', async ({ content, expected }) => {
  const install = buildInlineProvisioner(`sudo mv /tmp/a.conf ${SSHD_CONFIG}.d/`, 'sudo systemctl restart ssh');
  const body = buildFileProvisioner('a.conf', '/tmp/a.conf') + install + LATER_CONNECTION;
  expect(await summarizeInstance(body, { 'a.conf': content })).toEqual(expected);
});

test.each([
  { commands: ['curl localhost | sudo sh', 'sudo ufw --force enable'], expected: ['unknown', POSSIBLE_LOCKOUT] },
  { commands: ['curl localhost | sudo sh', 'sudo ufw allow 22', 'sudo ufw --force enable'], expected: ['ok'] },
  { commands: ['rm $HOME/.ssh/authorized_keys'], expected: ['unknown', UNMODELED] },
  { commands: ['rm -r .ssh'], expected: ['unknown', UNMODELED] },
  { commands: ['sudo chsh -s /bin/false $(whoami)'], expected: ['unknown', UNMODELED] },
  { commands: ['sudo rm /root/.ssh/authorized_keys', "sudo sh -c 'rm -r ~/.ssh'"], expected: ['ok'] },
  { commands: ['sudo chown -R $USER:$USER ~'], expected: ['ok'] },
])('checks the inline commands $commands', async ({ commands, expected }) => {
  expect(await summarizeInstance(buildInlineProvisioner(...commands) + LATER_CONNECTION)).toEqual(expected);
});

test.each([
  { path: '/etc/pam.d/sshd', content: 'auth required pam_deny.so', runcmd: 'id', expected: ['ok', UNMODELED] },
  { path: `${SSHD_CONFIG}.d/a.conf`, content: 'UsePAM no', runcmd: 'id', expected: ['ok', UNMODELED] },
  { path: `${SSHD_CONFIG}.d/a.conf`, content: 'UseDNS no', runcmd: 'id', expected: ['ok'] },
  { path: '/etc/iptables/rules.v4', content: ':INPUT DROP [0:0]', runcmd: 'id', expected: ['ok', UNMODELED] },
  { path: '/a.sh', content: '#!/bin/sh\nufw enable', runcmd: 'sh /a.sh', expected: ['ok', POSSIBLE_LOCKOUT] },
  { path: '/a.sh', content: '#!/bin/sh\nufw enable', runcmd: 'id', expected: ['ok'] },
])('checks write_files of $content to $path, then $runcmd', async ({ path, content, runcmd, expected }) => {
  const config = `#cloud-config\nwrite_files: ${JSON.stringify([{ path, content }])}\nruncmd: [${runcmd}]`;
  expect(await summarizeInstance(buildUserData(config) + LATER_CONNECTION)).toEqual(expected);
});

test.each([
  { content: 'UseDNS no', expected: ['ok'] },
  { content: 'AllowUsers admin', expected: ['fail', LOCKOUT] },
])('decodes base64 in write_files: $content', async ({ content, expected }) => {
  const files = [{ path: `${SSHD_CONFIG}.d/a.conf`, encoding: 'b64', content: btoa(content) }];
  const config = `#cloud-config\nwrite_files: ${JSON.stringify(files)}`;
  expect(await summarizeInstance(buildUserData(config) + LATER_CONNECTION)).toEqual(expected);
});

test('reads an upload as it is when it is copied', async () => {
  const body =
    buildFileProvisioner('a.conf', '/tmp/a.conf') +
    buildInlineProvisioner(`sudo cp /tmp/a.conf ${SSHD_CONFIG}.d/`) +
    buildFileProvisioner('b.conf', '/tmp/a.conf');
  expect(await summarizeInstance(body, { 'a.conf': 'UseDNS no', 'b.conf': 'listen 80;' })).toEqual(['ok']);
});

test('accepts an unmodeled write that no connection follows', async () => {
  expect(await summarizeInstance(LATER_CONNECTION + buildInlineProvisioner(`rm ${KEYS}`))).toEqual(['ok']);
});

test('reports an unmodeled write at its line', async () => {
  const body = `provisioner "remote-exec" { script = "a.sh" }\n${LATER_CONNECTION}`;
  const { findings } = await checkInstance(body, { 'a.sh': '#!/bin/sh\nid\nsudo userdel -f ubuntu\n' });
  expect(findings.filter(({ code }) => code === 'ssh-change-unmodeled')).toMatchObject([
    { layer: 'script', location: { file: expect.stringContaining('a.sh'), line: 3 } },
  ]);
});

describe.each([
  'cp -r /tmp/overlay/* /etc/',
  'rsync -a /tmp/overlay/ /etc',
  'cp -a /tmp/overlay/ssh /etc/',
  'cd /tmp/overlay; cp -r * /etc',
])('%s of an uploaded directory', (command) => {
  test.each([
    { setting: 'AllowUsers deploy', expected: ['fail', LOCKOUT] },
    { setting: 'ClientAliveInterval 60', expected: ['ok'] },
  ])('with $setting gives $expected', async ({ setting, expected }) => {
    const body =
      buildFileProvisioner('overlay', '/tmp') +
      buildInlineProvisioner(command.replace(/cp|rsync/, 'sudo $&'), 'sudo systemctl restart ssh') +
      LATER_CONNECTION;
    expect(await summarizeInstance(body, { 'overlay/ssh/sshd_config.d/00.conf': `${setting}\n` })).toEqual(expected);
  });
});

test.each([
  { ports: '22 80', expected: ['ok'] },
  { ports: '80 443', expected: ['fail', LOCKOUT] },
])('xargs ufw allow with $ports gives $expected', async ({ ports, expected }) => {
  expect(await checkUserDataScript(`echo ${ports} | xargs -n1 ufw allow\nufw --force enable`)).toEqual(expected);
});

test.each([
  { loop: 'until [ -f FILE ]; do sleep 1; done', isReported: true },
  { loop: 'while [ ! -f FILE ]; do sleep 1; done', isReported: true },
  { loop: '(until [ -f FILE ]; do sleep 1; done) &', isReported: false },
  { loop: 'until [ -f FILE ]; do sleep 1; break; done', isReported: false },
])('`$loop` on boot-finished in user data is reported: $isReported', async ({ loop, isReported }) => {
  const script = `#!/bin/bash\n${loop.replace('FILE', '/var/lib/cloud/instance/boot-finished')}`;
  const summary = summarizeReport(await checkInstance(buildUserData(script) + LATER_CONNECTION));
  expect(summary.includes('warning user-data-waits-for-itself')).toBe(isReported);
});
