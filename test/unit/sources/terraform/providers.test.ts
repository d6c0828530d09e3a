import { describe, expect, test } from 'vitest';
import { canSatisfyConstraints } from '../../../../src/model/version-constraints.ts';
import { getResourceRegion, resolveProviderScope } from '../../../../src/sources/terraform/aws/provider-scope.ts';
import {
  AMBIGUOUS_TOOL_MODULE,
  listProviderFindings,
  PROVIDER_CASES,
  REUSABLE_MODULE,
} from '../../../support/provider-cases.ts';
import { createDirectoryWithFiles, evaluateTerraformFiles } from '../../../support/terraform.ts';

const listFindingLabels = async (files: Record<string, string>) =>
  (await listProviderFindings(createDirectoryWithFiles(files))).map(({ severity, code }) => `${severity} ${code}`);
const getFirstFinding = async (name: string) =>
  (
    await listProviderFindings(
      createDirectoryWithFiles(PROVIDER_CASES.find((testCase) => testCase.name === name)!.files),
    )
  )[0];

test.each(PROVIDER_CASES)('checks the providers for $name', async ({ files, expectedCode }) => {
  expect(await listFindingLabels(files)).toEqual(expectedCode ? [`error ${expectedCode}`] : []);
});

test('accepts a reusable module, and warns about provider for_each when the tool is unknown', async () => {
  expect(await listFindingLabels(REUSABLE_MODULE)).toEqual([]);
  expect(await listFindingLabels(AMBIGUOUS_TOOL_MODULE)).toEqual(['warning provider-for-each']);
});

test('a prerelease satisfies only a constraint that names it exactly', () => {
  expect(canSatisfyConstraints(['6.0.0-beta.2', '> 6.0.0-beta.1', '< 6.0.0-beta.10'])).toBe(true);
  expect(canSatisfyConstraints(['>= 6.0.0-beta1', '< 6.0.0'])).toBe(false);
  expect(canSatisfyConstraints(['latest', '>= 5'])).toBe(true);
});

test('marks a fix as verified only after simulating it', async () => {
  expect(await getFirstFinding('a required alias that is not passed')).toMatchObject({
    location: { file: 'main.tf', line: 4 },
    fix: { terraform: 'providers = {\n  null   = null\n  null.b = null.b\n}', verified: true },
  });
  expect(await getFirstFinding('~> with three parts and a later minor version')).toMatchObject({
    location: { file: 'child/main.tf', line: 3 },
    fix: { terraform: 'version = "~> 3.0.0"', verified: true },
  });
  expect((await getFirstFinding('an undeclared alias'))?.fix).not.toHaveProperty('verified');
});

describe('a key pair and its instance', () => {
  const buildAssumeRole = (account: string) => `assume_role {\n role_arn = "arn:aws:iam::${account}:role/x"\n}`;
  const buildFiles = (
    instanceProvider: string,
    keyPairProvider: string,
    keyName = 'aws_key_pair.k.key_name',
    extraHcl = '',
  ) => ({
    'main.tf': `provider "aws" {\n ${instanceProvider}\n}\nprovider "aws" {\n alias = "b"\n ${keyPairProvider}\n}
      resource "aws_key_pair" "k" {\n provider = aws.b\n key_name = "k"\n}
      resource "aws_instance" "web" {\n key_name = ${keyName}\n}\n${extraHcl}`,
  });
  const [EU_REGION, US_REGION] = ['region = "eu-west-1"', 'region = "us-east-1"'];
  const SAME_NAME_KEY_PAIR = 'resource "aws_key_pair" "twin" {\n key_name = "k"\n}';

  test.each([
    { name: 'in two Regions', files: buildFiles(EU_REGION, US_REGION), expectedSeverity: 'error' },
    {
      name: 'in two accounts',
      files: buildFiles(buildAssumeRole('111111111111'), buildAssumeRole('222222222222')),
      expectedSeverity: 'error',
    },
    { name: 'under two profiles', files: buildFiles('profile = "a"', 'profile = "b"'), expectedSeverity: 'warning' },
    {
      name: 'in two Regions, linked only by name',
      files: buildFiles(EU_REGION, US_REGION, '"k"'),
      expectedSeverity: 'warning',
    },
    {
      name: "with a key pair of the same name in the instance's Region",
      files: buildFiles(EU_REGION, US_REGION, undefined, SAME_NAME_KEY_PAIR),
    },
    { name: 'in one Region', files: buildFiles(EU_REGION, EU_REGION) },
    { name: 'with the Region from the environment', files: buildFiles('', US_REGION) },
  ])('are checked $name', async ({ files, expectedSeverity }) => {
    expect(await listFindingLabels(files)).toEqual(expectedSeverity ? [`${expectedSeverity} key-pair-elsewhere`] : []);
  });

  test("a resource's region argument overrides that of its provider", async () => {
    const instanceWithRegion = `resource "aws_instance" "own" {\n ${US_REGION}\n}`;
    const configuration = await evaluateTerraformFiles(
      buildFiles(`${EU_REGION}\n profile = "p"\n ${buildAssumeRole('1')}`, '', undefined, instanceWithRegion),
    );
    const instances = configuration.listResources('aws_instance');
    expect(instances.map(getResourceRegion).sort()).toEqual(['eu-west-1', 'us-east-1']);
    expect(instances.map(resolveProviderScope)[0]).toMatchObject({
      profile: 'p',
      roles: [{ arn: 'arn:aws:iam::1:role/x' }],
    });
  });
});
