import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'vitest';
import { DEMO_IDS } from '../../src/cli/demo/account.ts';
import { LAUNCHER_PATH } from '../support/cli.ts';
import { CREDENTIAL_CASES, setUpCredentials } from '../support/credential-cases.ts';
import { tryLabCommand } from './support/lab.ts';

const PROGRAMS = [
  { program: 'aws', order: 'cli', command: ['aws', 'ec2', 'describe-instances'] },
  { program: 'sshwhy', order: 'cli', command: [process.execPath, LAUNCHER_PATH, DEMO_IDS.instance, '--no-probe'] },
  // The S3 backend selects credentials with the same library as the AWS provider, and needs no download.
  { program: 'terraform', order: 'terraform', command: ['terraform', 'init', '-input=false', '-no-color'] },
] as const;

const BACKEND = `terraform {
  backend "s3" {
    bucket                      = "state"
    key                         = "state"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}`;

describe.for(PROGRAMS)('$program signs with the expected access key', ({ order, command: [executable, ...args] }) => {
  test.concurrent.for(CREDENTIAL_CASES.filter(({ expected }) => order in expected))('$name', async (setup, context) => {
    const { env, accessKeys, close } = await setUpCredentials(setup);
    context.onTestFinished(close);
    writeFileSync(join(env.HOME, 'main.tf'), BACKEND);
    const profileFlag = order === 'cli' ? '--profile' : '-backend-config=profile';
    const flags = setup.profile ? [`${profileFlag}=${setup.profile}`] : [];
    // Terraform's credential providers ignore AWS_ENDPOINT_URL.
    const endpoints = { AWS_ENDPOINT_URL_STS: env.AWS_ENDPOINT_URL, AWS_ENDPOINT_URL_SSO: env.AWS_ENDPOINT_URL };
    const { stderr } = await tryLabCommand(executable, [...args, ...flags], {
      env: { ...env, ...endpoints, CHECKPOINT_DISABLE: '1' },
      cwd: env.HOME,
    });
    const expectedKey = setup.expected[order];
    context.expect([...accessKeys], stderr).toEqual(expectedKey === null ? [] : [expectedKey]);
  });
});
