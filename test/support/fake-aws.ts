import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { buildAccount, REGION } from '../../src/cli/demo/account.ts';
import { type Ec2EndpointOptions, startEc2Endpoint } from '../../src/cli/demo/ec2-endpoint.ts';
import { parseTarget } from '../../src/model/target.ts';
import { findInstance } from '../../src/sources/aws/collect/find-instance.ts';
import { type AwsSessionOptions, openAwsSession } from '../../src/sources/aws/session.ts';

process.env.AWS_EC2_METADATA_DISABLED = 'true';

/** Starts a fake EC2 endpoint and creates a home directory whose AWS config file contains `config`. */
export async function startFakeAws(options: Partial<Ec2EndpointOptions> = {}, config = '') {
  const endpoint = await startEc2Endpoint({ regions: { [REGION]: buildAccount() }, ...options });
  const HOME = mkdtempSync(join(tmpdir(), 'sshwhy-aws-'));
  writeFileSync(join(HOME, 'config'), config);
  onTestFinished(async () => {
    await endpoint.close();
    rmSync(HOME, { recursive: true });
  });
  const openTestSession = async (overrides: Partial<AwsSessionOptions> = {}) => {
    const env = { ...endpoint.env, HOME, AWS_CONFIG_FILE: '~/config', ...overrides.env };
    const session = await openAwsSession({ deadline: Date.now() + 10_000, ...overrides, env });
    onTestFinished(session.close);
    return session;
  };
  const findTarget = async (target: string, overrides?: Partial<AwsSessionOptions>): Promise<any> =>
    findInstance(await openTestSession(overrides), parseTarget(target).query);
  return { ...endpoint, HOME, findTarget };
}
