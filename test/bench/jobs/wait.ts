import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import ssh2, { type Connection } from 'ssh2';
import { buildAccount, CALLER_IP, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { startBlackHole } from '../../../src/cli/demo/black-hole.ts';
import { generateDemoKey } from '../../../src/cli/demo/keys.ts';
import { LOOPBACK, type LoopbackListener, listenOnLoopback } from '../../../src/cli/demo/loopback.ts';
import { createScratchDirectory, runSshwhy } from '../../support/cli.ts';
import { serveAccount } from '../api.ts';
import type { BenchmarkCandidate, Job } from '../harness.ts';
import { execTerraform } from '../terraform.ts';

// Longer boots favor `wait` even more, since both Terraform and the kernel back off exponentially.
const BOOT_SCENARIOS = [
  { symptom: 'refusals', startBooting: startClosedPort, durationSeconds: { min: 4, max: 10 } },
  { symptom: 'dropped packets', startBooting: startBlackHole, durationSeconds: { min: 15, max: 30 } },
];
const PROVISIONER_HCL = `variable "port" {}
resource "terraform_data" "host" {
  triggers_replace = timestamp()
  connection {
    host        = "${LOOPBACK}"
    port        = var.port
    user        = "ubuntu"
    private_key = file("key")
  }
  provisioner "remote-exec" {
    inline = ["true"]
  }
}
`;
const SCP_ACKNOWLEDGEMENTS = Buffer.alloc(3);

/** Accepts any public key, and reports success for both clients' commands without running them. */
function handleClient(connection: Connection) {
  connection.on('error', () => {});
  connection.on('authentication', (context) =>
    context.method === 'publickey' ? context.accept() : context.reject(['publickey']),
  );
  connection.on('session', (acceptSession) => {
    const session = acceptSession().on('pty', (accept) => accept?.());
    session.on('exec', (accept, _reject, { command }) => {
      const channel = accept().resume();
      const finishCommand = () => {
        channel.exit(0);
        channel.end();
      };
      if (/^'?scp/.test(command)) channel.on('end', finishCommand).write(SCP_ACKNOWLEDGEMENTS);
      else channel.write(command.startsWith('echo ') ? `${command.slice('echo '.length)}\n` : '\n', finishCommand);
    });
  });
}

/** Reserves and releases a port, so that connections to it are refused. */
async function startClosedPort(): Promise<LoopbackListener> {
  const { port, close } = await listenOnLoopback(createServer());
  await close();
  return { port, close: async () => {} };
}

const job: Job = async function* (context) {
  const directory = createScratchDirectory();
  const keyPath = join(directory, 'key');
  const key = generateDemoKey();
  const hostKeys = [generateDemoKey().privateKey];
  writeFileSync(keyPath, key.privateKey, { mode: 0o600 });
  writeFileSync(join(directory, 'main.tf'), PROVISIONER_HCL);
  const ingress = [{ IpProtocol: '-1', IpRanges: [{ CidrIp: `${CALLER_IP}/32` }] }];
  const env = await serveAccount(buildAccount({ key, ingress, uptimeMs: 0 }), context);

  for (const { symptom, startBooting, durationSeconds } of BOOT_SCENARIOS) {
    /**
     * Creates a run that starts the server after a random boot time. Every candidate gets the same sequence of times.
     */
    const createBootRun = (runClient: (port: number) => Promise<unknown>): BenchmarkCandidate['run'] => {
      let round = 0;
      return async ({ restart }) => {
        const bootTimes = fc.integer({ min: durationSeconds.min * 1000, max: durationSeconds.max * 1000 });
        const [bootMs] = await fc.sample(fc.noBias(bootTimes), { seed: context.seed + round++, numRuns: 1 });
        const server = createServer({ noDelay: true }, (socket) =>
          new ssh2.Server({ hostKeys }, handleClient).injectSocket(socket),
        );
        const { port, close } = await startBooting();
        const booted = sleep(bootMs)
          .then(close)
          .then(() => server.listen(port, LOOPBACK, restart));
        await Promise.all([runClient(port), booted]).finally(() => server.close());
      };
    };
    const runApply = createBootRun((port) => execTerraform(directory, 'apply', '-auto-approve', `-var=port=${port}`));
    const runWait = createBootRun(async (port) => {
      const { json } = await runSshwhy(['wait', DEMO_IDS.instance, '-p', `${port}`, '-i', keyPath, '--json'], { env });
      assert.equal(json.verdict, 'ok', json.summary);
    });
    yield {
      title: `from the server's start to the client's exit, after ${durationSeconds.min} to ${durationSeconds.max} s of ${symptom}`,
      baseline: { name: '`terraform apply` with `remote-exec`', run: runApply },
      candidates: [{ name: '`sshwhy wait`', goals: { ratio: 0.5, ms: 1000 }, run: runWait }],
      maxRounds: 3,
    };
  }
};

export default job;
