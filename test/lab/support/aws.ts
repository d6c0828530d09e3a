import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { EC2 } from '@aws-sdk/client-ec2';
import pRetry from 'p-retry';
import { createRunCommandApi } from '../../support/run-command.ts';
import { CALLER, runLabCommand } from './lab.ts';
import { type AccountSettings, correctResponse, restoreElasticIps, STUB_RESPONSES } from './moto-corrections.ts';

export const REGION = 'eu-west-1';
/** From images.json. */
export const IMAGES = {
  ubuntu: 'ami-0000000000000a001',
  amazonLinux: 'ami-0000000000000a002',
  debian: 'ami-0000000000000a003',
};

const MOTO_URL = 'http://127.0.0.1:5000';
const MOTO_START_TIMEOUT_MS = 120_000; // Two seconds when idle; far longer on a busy machine with a cold cache.
const DAY_SECONDS = 86_400;

async function waitForMoto() {
  try {
    await pRetry(() => fetch(`${MOTO_URL}/moto-api/`).then((motoResponse) => motoResponse.text()), {
      retries: Number.POSITIVE_INFINITY,
      maxRetryTime: MOTO_START_TIMEOUT_MS,
      minTimeout: 100,
      factor: 1,
    });
  } catch (cause) {
    throw new Error(`moto did not start:\n${readFileSync('/run/moto.log', 'utf8')}`, { cause });
  }
}

export type LabAws = Awaited<ReturnType<typeof startAws>>;

/** Starts a proxy to a new, empty account in the lab's moto. It also serves as the IP address service. */
export async function startAws() {
  await waitForMoto();
  const accountId = String(randomInt(1e11, 1e12));
  /** Tests may change these at any time. */
  const settings: AccountSettings & { reportedAddress: string } = {
    ageSeconds: DAY_SECONDS,
    blockPublicAccess: 'off',
    consoleOutput: {},
    reportedAddress: CALLER,
  };

  const ssm = createRunCommandApi();

  async function forwardToMoto(request: IncomingMessage, body: string) {
    // moto reads the service and the region from the signature, which it does not verify.
    const headerNames = ['authorization', 'content-type', 'x-amz-target'].filter((name) => request.headers[name]);
    const motoResponse = await fetch(MOTO_URL + request.url, {
      method: request.method,
      headers: {
        ...Object.fromEntries(headerNames.map((name) => [name, String(request.headers[name])])),
        'x-moto-account-id': accountId,
      },
      body: body || undefined,
    });
    return { status: motoResponse.status, body: (await motoResponse.text()).trim().replace(/>\s+</g, '><') };
  }

  async function handleRequest(request: IncomingMessage) {
    if (request.url === '/ip') return { status: 200, body: `${settings.reportedAddress}\n` };
    const body = await text(request);
    const ssmResponse = ssm.handleRequest(request.headers['x-amz-target'], body);
    if (ssmResponse) return ssmResponse;
    const query = new URLSearchParams(body);
    const action = query.get('Action') ?? '';
    const stubBody = STUB_RESPONSES[action]?.(settings, query);
    if (stubBody) return { status: 200, body: `<${action}Response>${stubBody}</${action}Response>` };
    const motoResponse = await forwardToMoto(request, restoreElasticIps(body));
    const callMoto = async (otherAction: string) =>
      (await forwardToMoto(request, `Action=${otherAction}&Version=2016-11-15`)).body;
    return { status: motoResponse.status, body: await correctResponse(action, motoResponse.body, settings, callMoto) };
  }

  const server = createServer(async (request, response) => {
    const { status, body } = await handleRequest(request).catch((error) => ({ status: 502, body: String(error) }));
    response.writeHead(status).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env = { AWS_ENDPOINT_URL: endpoint, AWS_REGION: REGION, SSHWHY_IP_URL: `${endpoint}/ip` };
  const ec2 = new EC2({ endpoint, region: REGION, credentials: { accessKeyId: 'lab', secretAccessKey: 'lab' } });

  return {
    accountId,
    settings,
    ec2,
    ssm,
    /** Points sshwhy, the AWS CLI and Terraform at this account. */
    env,
    /**
     * Runs `lines` in one POSIX shell until one fails. AWS_REGION is unset, so a printed fix must include its region.
     */
    runShell: (lines: string[]) =>
      runLabCommand('sh', ['-ec', lines.join('\n')], { env: { ...env, AWS_REGION: undefined } }),
    close() {
      ec2.destroy();
      server.closeAllConnections();
      server.close();
    },
  };
}
