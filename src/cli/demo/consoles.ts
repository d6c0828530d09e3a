const KERNEL_BANNER = '[    0.000000] Linux version 6.8.0-1021-aws (buildd@lcy02-amd64-052) #23-Ubuntu SMP';

function formatSystemdStatus(color: string, tag: string, text: string): string {
  return `[\x1b[${color}m${tag}\x1b[0m] ${text}`;
}

export const EMERGENCY_CONSOLE = [
  KERNEL_BANNER,
  formatSystemdStatus('0;32', '  OK  ', 'Mounted boot.mount - /boot.'),
  formatSystemdStatus('0;1;31', ' TIME ', 'Timed out waiting for device dev-xvdf.device - /dev/xvdf.'),
  formatSystemdStatus('0;1;38;5;185', 'DEPEND', 'Dependency failed for data.mount - /data.'),
  formatSystemdStatus('0;1;38;5;185', 'DEPEND', 'Dependency failed for local-fs.target - Local File Systems.'),
  formatSystemdStatus('0;32', '  OK  ', 'Reached target emergency.target - Emergency Mode.'),
  'You are in emergency mode. After logging in, type "journalctl -xb" to view',
  'Press Enter for maintenance',
].join('\r\n');

export const PANIC_CONSOLE = [
  KERNEL_BANNER,
  "[    1.204113] /dev/root: Can't open blockdev",
  '[    1.231870] Kernel panic - not syncing: VFS: Unable to mount root fs on unknown-block(0,0)',
].join('\r\n');

export const INVALID_YAML_CONSOLE = [
  KERNEL_BANNER,
  "[    6.410233] cloud-init[612]: Cloud-init v. 24.4 running 'init' at Mon, 12 Jan 2026 10:00:06 +0000. Up 6.39 seconds.",
  '[    6.702118] cloud-init[612]: 2026-01-12 10:00:06,702 - util.py[WARNING]: Failed loading yaml blob. Invalid format at line 5 column 4',
  '[   11.083540] cloud-init[904]: Cloud-init v. 24.4 finished at Mon, 12 Jan 2026 10:00:11 +0000. Up 11.07 seconds',
].join('\r\n');
