import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'vitest';
import { runSshwhy } from '../support/cli.ts';
import { createDirectoryWithFiles } from '../support/terraform.ts';

// What `ssh -G` prints for a host whose ProxyCommand produces no output.
const SSH_SCRIPT = '#!/bin/sh\nprintf "hostname 127.0.0.1\\nport 9\\nuser a\\nproxycommand sleep 60\\n"\n';

test.skipIf(process.platform === 'win32').concurrent.for([
  { timeout: '5s', verdict: 'unknown' },
  { timeout: '60s', verdict: 'fail' },
])(
  'a silent ProxyCommand with --timeout $timeout has the verdict $verdict',
  async ({ timeout, verdict }, { expect }) => {
    const directory = createDirectoryWithFiles({ ssh: SSH_SCRIPT });
    chmodSync(join(directory, 'ssh'), 0o755);
    const env = { PATH: `${directory}:${process.env.PATH}`, AWS_ACCESS_KEY_ID: undefined };
    const { json } = await runSshwhy(['127.0.0.1', '--timeout', timeout, '--json'], { env });
    const hasProxyFinding = json.findings.some(({ code }: { code: string }) => code === 'proxy-command-failed');
    expect([json.verdict, hasProxyFinding]).toEqual([verdict, verdict === 'fail']);
  },
);
