const ENABLE_UFW = 'ufw enable';
const SET_DROP_POLICY = 'iptables -P INPUT DROP';
const SSH_MATCH = '-p tcp --dport 22';
const buildIptablesRules = (policy: string, rule = '') => `*filter\n:INPUT ${policy} [0:0]\n${rule}\nCOMMIT`;

/** ufw and iptables commands, and whether they block TCP port 22. The lab runs each on a real kernel. */
export const FIREWALL_CASES: [commands: string, isBlocked: boolean][] = [
  [`iptables-restore <<END\n${buildIptablesRules('DROP', '-A INPUT -i lo -j ACCEPT')}\nEND`, true],
  [
    `iptables-restore <<END\n${buildIptablesRules('DROP', `-A INPUT ${SSH_MATCH} -m comment --comment "for us" -j ACCEPT`)}\nEND`,
    false,
  ],
  [`iptables -A INPUT ${SSH_MATCH} -j ACCEPT; echo '${buildIptablesRules('DROP')}' | iptables-restore`, true],
  [
    `iptables -A INPUT ${SSH_MATCH} -j ACCEPT; echo '${buildIptablesRules('DROP')}' | iptables-restore --noflush`,
    false,
  ],
  [`${SET_DROP_POLICY}; echo '${buildIptablesRules('ACCEPT')}' | iptables-restore`, false],
  [`echo '${buildIptablesRules('ACCEPT', '-A INPUT -j REJECT')}' >/run/rules; iptables-restore </run/rules`, true],
  [`echo '*filter\n:INPUT DROP [0:0]' | iptables-restore`, false],
  [`ufw allow 80/tcp; ${ENABLE_UFW}`, true],
  [`ufw allow 22/udp; ufw allow proto udp to any port 22; ufw allow out 22; ufw route allow 22; ${ENABLE_UFW}`, true],
  [`ufw --dry-run allow 22; ufw Enable`, true],
  [`ufw allow OpenSSH; ${ENABLE_UFW}`, false],
  [`${ENABLE_UFW}; ufw limit ssh`, false],
  [`ufw rule allow 20:30/tcp comment 'for ssh'; ${ENABLE_UFW}`, false],
  [`ufw allow from 203.0.113.0/24 to any port 22 proto tcp; ${ENABLE_UFW}`, false],
  [`echo 22 | xargs ufw allow; ${ENABLE_UFW}`, false],
  [`ufw allow ssh; ufw delete allow 22/tcp; ${ENABLE_UFW}`, true],
  [`ufw allow 22; ufw delete allow 22/tcp; ${ENABLE_UFW}`, false],
  [`ufw limit 22; ufw delete allow 22; ${ENABLE_UFW}`, false],
  [`ufw allow 22; ufw deny 22; ${ENABLE_UFW}`, true],
  [`ufw deny 22; ufw allow 22; ${ENABLE_UFW}`, false],
  [`ufw deny 22; ufw limit 22; ${ENABLE_UFW}`, false],
  [`ufw deny 22; ufw allow 22/tcp; ${ENABLE_UFW}`, true],
  [`ufw allow 22; ufw deny 22/tcp; ${ENABLE_UFW}`, false],
  [`ufw deny ssh; ufw allow from 203.0.113.7; ${ENABLE_UFW}`, true],
  [`ufw deny ssh; ufw insert 1 allow from 203.0.113.7; ${ENABLE_UFW}`, false],
  [`ufw default allow; ufw reject proto tcp from any to any port 22; ${ENABLE_UFW}`, true],
  [`ufw default allow; ufw deny 20:30; ufw deny from 192.0.2.1; ${ENABLE_UFW}`, false],
  [`ufw default allow; ufw deny 22; ufw delete deny 22; ${ENABLE_UFW}`, false],
  [`ufw default allow outgoing; ${ENABLE_UFW}`, true],
  [`ufw allow 22; ufw reset; ${ENABLE_UFW}`, false],
  [`ufw allow 22; ufw --force reset; ${ENABLE_UFW}`, true],
  [`${ENABLE_UFW}; ufw disable`, false],
  [`sed -i '/^DEFAULT_INPUT_POLICY/s/DROP/ACCEPT/' /etc/default/ufw; ${ENABLE_UFW}`, false],
  [`${ENABLE_UFW}; iptables -I INPUT ${SSH_MATCH} -j ACCEPT`, false],
  [`iptables -A INPUT ${SSH_MATCH} -j ACCEPT; ${ENABLE_UFW}`, false],
  [`${ENABLE_UFW}; iptables -P INPUT ACCEPT`, false],
  [`ufw allow 22; ${ENABLE_UFW}; iptables -F`, true],
  [`${SET_DROP_POLICY}; ufw allow 22; ${ENABLE_UFW}`, false],
  [`iptables -A INPUT -j DROP; ufw allow 22; ${ENABLE_UFW}`, true],
  [
    `${SET_DROP_POLICY}; iptables -A INPUT -i lo -j ACCEPT; iptables -A INPUT -m state --state ESTABLISHED,RELATED -j ACCEPT`,
    true,
  ],
  [`${SET_DROP_POLICY}; iptables -A INPUT -p tcp -m multiport --dports 22,80 -j ACCEPT`, false],
  [`${SET_DROP_POLICY}; iptables -A INPUT -p icmp -j ACCEPT; iptables -nvL INPUT; iptables -S INPUT`, true],
  [`${SET_DROP_POLICY}; iptables -N a; iptables -A a -j ACCEPT; iptables -A INPUT -j a`, false],
  [`${SET_DROP_POLICY}; iptables -A INPUT ${SSH_MATCH} -j ACCEPT; iptables -F`, true],
  [`${SET_DROP_POLICY}; nft flush ruleset`, false],
  [`${SET_DROP_POLICY}; printf '*filter\\n:INPUT ACCEPT\\nCOMMIT\\n' | iptables-restore; iptables -F`, false],
  ['iptables -P INPUT REJECT', false],
  [`${SET_DROP_POLICY}; iptables -P INPUT REJECT`, true],
  ['iptables -A INPUT -j DROP; iptables -w -t filter --flush', false],
  [`iptables -A INPUT -j REJECT; iptables -A INPUT ${SSH_MATCH} -j ACCEPT`, true],
  [`iptables -A INPUT -j REJECT; iptables -I INPUT ${SSH_MATCH} -j ACCEPT`, false],
  [`iptables -A INPUT -j ACCEPT; iptables -I INPUT 1 ${SSH_MATCH} -m comment --comment 'no ssh' -j DROP`, true],
  [`iptables -I INPUT 5 ${SSH_MATCH} -j DROP`, false],
  ['iptables -A INPUT -p tcp -m state --state NEW --dport 22 -j DROP', true],
  ['iptables -A INPUT -p gre -j DROP; iptables -A INPUT -p 17 -j DROP', false],
  ['iptables -A INPUT --dport 22 -j DROP; iptables -A INPUT -p tcp --dport 22,23 -j DROP', false],
  ['iptables -A INPUT -p tcp ! --dport 22 -j DROP; iptables -A INPUT -s 192.0.2.1 -j DROP', false],
  ['iptables -A INPUT -m conntrack --ctstate INVALID -j DROP', false],
  [`iptables -A INPUT ${SSH_MATCH} -j DROP; iptables -D INPUT ${SSH_MATCH} -j DROP`, false],
];

const buildNftChain = (policy: string) =>
  `nft add table inet t; nft add chain inet t in '{ type filter hook input priority 0; policy ${policy}; }'`;
const buildNftRuleset = (extraRules: string) =>
  `nft -f - <<END\ntable inet t {\n chain in {\n  type filter hook input priority 0; policy drop;\n  iif lo accept\n  ct state established,related accept\n  ${extraRules}\n }\n}\nEND`;

/** nftables commands, and whether they block TCP port 22. */
export const NFT_CASES: [commands: string, isBlocked: boolean][] = [
  [buildNftChain('drop'), true],
  [buildNftChain('accept'), false],
  [`${buildNftChain('drop')}; nft add rule inet t in tcp dport 22 accept`, false],
  [`${buildNftChain('drop')}; nft add rule inet t in ip saddr 0.0.0.0/0 accept`, false],
  [`${buildNftChain('drop')}; nft flush ruleset`, false],
  [`${buildNftChain('accept')}; nft add rule inet t in tcp dport 22 drop`, true],
  [`${buildNftChain('accept')}; nft add rule inet t in tcp dport 25 drop`, false],
  [buildNftRuleset('tcp dport { 80, 443 } accept'), true],
  [buildNftRuleset('tcp dport { 22, 443 } accept'), false],
];

/** apt commands, and whether they prompt for confirmation on a host where `old` is installed and `nginx` is not. */
export const APT_CASES: [command: string, isInteractive: boolean][] = [
  ...['', '-q', '--no-install-recommends', '--force-yes', '-d', '-f'].map((flag): [string, boolean] => [
    `apt-get ${flag} install nginx`,
    true,
  ]),
  ...[
    '-y',
    '-qy',
    '--yes',
    '--assume-yes',
    '--assume-no',
    '-qq',
    '-q -q',
    '-q=2',
    '-fqq',
    '-s',
    '-sV',
    '--just-print',
    '--print-uris',
    '--trivial-only',
    '-o APT::Get::Assume-Yes=true',
  ].map((flag): [string, boolean] => [`apt-get ${flag} install nginx`, false]),
  ['DEBIAN_FRONTEND=noninteractive apt install nginx', true],
  ['apt install nginx -y', false],
  ['apt -qq install nginx', true],
  ['apt-get upgrade', true],
  ['apt-get dist-upgrade', true],
  ['apt-get purge old', true],
  ['apt-get autoremove', true],
  ['apt-get update', false],
  ['apt list', false],
];
