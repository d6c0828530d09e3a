import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { quote } from 'shlex';
import { type LabKey, runLabCommand } from './lab.ts';

/** conda-forge's OpenSSH, which is newer than Debian's and has PerSourcePenalties. */
const NEW_OPENSSH_ROOT = process.env.SSHWHY_LAB_OPENSSH!;

export interface HostOptions {
  /** Defaults to `debian`. The `new` sshd has no PAM support, and Dropbear ignores sshd_config. */
  server?: 'debian' | 'new' | 'dropbear';
  address?: string;
  /** The authorized keys of each user, which may include `root`. */
  users?: Record<string, LabKey[]>;
  /** Lines of sshd_config, which take precedence over the defaults. Put `Match` blocks in `sshdMatch`. */
  sshdConfig?: string[];
  sshdMatch?: string[];
  /** A script run as root on the host, after its users exist and before sshd starts. */
  setup?: string;
  /** If false, sshd is not started. */
  isListening?: boolean;
  /** Connects the new host to this host instead of the internet, so that it is reachable only from there. */
  jumpHost?: LabHost;
}

export interface LabHost {
  readonly pid: number;
  readonly address: string | undefined;
  readonly hostKey: string;
  /** Runs a bash script as root on the host. It throws when a command fails. */
  exec(script: string): Promise<string>;
  /** Replaces the host's IP address. With `undefined`, the host is unreachable. */
  setAddress(address: string | undefined): Promise<void>;
  /** Loads an nftables script. */
  loadNftRules(rules: string): Promise<void>;
  /** Returns once sshd listens. */
  startSshd(): Promise<void>;
  readSshdLog(): Promise<string>;
  close(): Promise<void>;
}

const FIRST_UID = 2000; // Above the UIDs in the /etc/passwd that the host inherits.

const SSHD_DEFAULTS = [
  'HostKey /etc/ssh/ssh_host_ed25519_key',
  'UsePAM yes',
  'PasswordAuthentication no',
  'KbdInteractiveAuthentication no',
  'PrintMotd no',
  'LogLevel VERBOSE',
  'Subsystem sftp /usr/lib/openssh/sftp-server',
];

const SSHD_OPTIONS = '-f /etc/ssh/sshd_config -E /var/log/sshd.log -o PidFile=/run/sshd.pid';
const START_COMMANDS = {
  debian: `/usr/sbin/sshd ${SSHD_OPTIONS}`,
  new: `/run/openssh/bin/sshd ${SSHD_OPTIONS} -o ModuliFile=/etc/ssh/moduli \\
    -o SshdSessionPath=/run/openssh/libexec/sshd-session -o SshdAuthPath=/run/openssh/libexec/sshd-auth`,
  dropbear: `dropbearconvert openssh dropbear /etc/ssh/ssh_host_ed25519_key /run/dropbear_key 2>/dev/null &&
    dropbear -E -r /run/dropbear_key -P /run/sshd.pid >/dev/null 2>/var/log/sshd.log`,
};

// The host's init process. Writes to /etc and /var go to a tmpfs overlay, and the host stops when stdin closes.
const INIT_SCRIPT = `
mount -t tmpfs -o mode=755 host /run
mkdir /run/sshd /run/etc /run/etc-work /run/var /run/var-work /run/openssh
mount --bind -o ro ${quote(NEW_OPENSSH_ROOT)} /run/openssh
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work host /etc
mount -t overlay -o lowerdir=/var,upperdir=/run/var,workdir=/run/var-work host /var
mkdir -p -m 755 /var/empty # The new sshd's chroot.
for dir in /home /root /var/log; do mount -t tmpfs -o mode=755 host $dir; done
for dir in /tmp /var/tmp; do mount -t tmpfs host $dir; done
rm -rf /etc/ssh/ssh_host_* /etc/ssh/sshd_config.d/*
ssh-keygen -q -t ed25519 -N '' -C host -f /etc/ssh/ssh_host_ed25519_key
ip link set lo up
cat /etc/ssh/ssh_host_ed25519_key.pub
read -r || true
`;

function buildUserScript([name, keys]: [string, LabKey[]], index: number) {
  const home = name === 'root' ? '/root' : `/home/${name}`;
  const id = FIRST_UID + index;
  const account = `
    sed -i '/^${name}:/d' /etc/passwd /etc/shadow /etc/group
    echo '${name}:x:${id}:${id}::${home}:/bin/bash' >>/etc/passwd
    echo '${name}:*:20000:0:99999:7:::' >>/etc/shadow
    echo '${name}:x:${id}:' >>/etc/group`;
  return `${name === 'root' ? '' : account}
    mkdir -p -m 700 ${home}/.ssh
    echo ${quote(keys.map((key) => key.publicKey).join('\n'))} >${home}/.ssh/authorized_keys
    chown -R ${name}: ${home}`;
}

/** Starts a host with an SSH server and its own network, processes, users, /etc, /home, /run and /tmp. */
export async function startHost(options: HostOptions = {}): Promise<LabHost> {
  const namespaces = ['--net', '--mount', '--uts', '--pid', '--fork', '--kill-child', '--mount-proc'];
  const unshare = spawn('unshare', [...namespaces, 'bash', '-euc', INIT_SCRIPT], { cwd: '/' });
  const exited = once(unshare, 'close');
  const stderrText = text(unshare.stderr);
  const hostKey = await Promise.race([once(unshare.stdout, 'data').then(String), exited.then(() => '')]);
  if (!hostKey) throw new Error(`The host did not start: ${await stderrText}`);

  const pid = Number(readFileSync(`/proc/${unshare.pid}/task/${unshare.pid}/children`, 'utf8'));
  const link = `host${pid}`;
  // Each link has a unique gateway address. Otherwise a bastion would have the same address as its own gateway.
  const gateway = `100.${64 + (pid >> 16)}.${(pid >> 8) & 255}.${pid & 255}`;
  const routerNamespace = options.jumpHost ? `/proc/${options.jumpHost.pid}/ns/net` : '/run/netns/internet';
  const runOnRouter = (commands: string[]) =>
    runLabCommand('nsenter', [`--net=${routerNamespace}`, 'ip', '-batch', '-'], { stdin: commands.join('\n') });
  const runOnHost = (command: string[], stdin?: string) =>
    runLabCommand('nsenter', ['--target', `${pid}`, '--net', '--mount', '--uts', '--pid', ...command], {
      env: { HOME: '/root', TMPDIR: '/tmp' },
      stdin,
    });

  let address: string | undefined;
  const host: LabHost = {
    pid,
    hostKey: hostKey.trim(),
    get address() {
      return address;
    },
    exec: (script) => runOnHost(['bash', '-euc', script]),
    async setAddress(newAddress) {
      if (newAddress === address) return;
      if (address)
        await Promise.all([runOnRouter([`route del ${address}`]), host.exec('ip -4 address flush dev eth0')]);
      address = newAddress;
      if (!newAddress) return;
      const source = options.jumpHost?.address ? `src ${options.jumpHost.address}` : '';
      await Promise.all([
        runOnRouter([`route add ${newAddress} dev ${link} ${source}`]),
        host.exec(`ip address add ${newAddress} dev eth0; ip route replace default via ${gateway} dev eth0 onlink`),
      ]);
    },
    async loadNftRules(rules) {
      await runOnHost(['nft', '--file', '-'], rules);
    },
    async startSshd() {
      // sshd detaches before it binds, and writes its PID file after.
      await host.exec(`
        rm -f /run/sshd.pid
        ${START_COMMANDS[options.server ?? 'debian']} &&
          timeout 20 sh -c 'until [ -s /run/sshd.pid ]; do sleep 0.01; done' ||
          { cat /var/log/sshd.log >&2; exit 1; }`);
    },
    readSshdLog: () => host.exec('cat /var/log/sshd.log'),
    async close() {
      await host.setAddress(undefined);
      unshare.stdin.end();
      await exited;
    },
  };

  await runOnRouter([
    `link add ${link} type veth peer name eth0 netns ${pid}`,
    `address add ${gateway} dev ${link}`,
    `link set ${link} up`,
  ]);
  const config = [...(options.sshdConfig ?? []), ...SSHD_DEFAULTS, ...(options.sshdMatch ?? [])];
  await host.exec(`
    ip link set eth0 up
    echo ${quote(config.join('\n'))} >/etc/ssh/sshd_config
    ${Object.entries(options.users ?? {})
      .map(buildUserScript)
      .join('\n')}
    ${options.setup ?? ''}`);
  await Promise.all([host.setAddress(options.address), options.isListening !== false && host.startSshd()]);
  return host;
}
