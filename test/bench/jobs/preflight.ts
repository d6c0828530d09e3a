import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { buildAccount, CALLER_IP, DEMO_IDS } from '../../../src/cli/demo/account.ts';
import { buildIsolatedEnv, createScratchDirectory } from '../../support/cli.ts';
import { serveAccount } from '../api.ts';
import { createCommandCandidate, formatInputSize, repeatText } from '../command.ts';
import { type BenchmarkCandidate, createGrowthBenchmark, type Job } from '../harness.ts';
import { OFFLINE_FLAGS } from '../provisioning.ts';
import { createInstanceDirectory, execTerraform, generateStackDirectory, initializeTerraform } from '../terraform.ts';
import { execTflint } from '../tflint.ts';

const VPC_MODULE = process.env.SSHWHY_BENCH_VPC_MODULE;
const LIBRARY_URL = new URL('../../../dist/index.js', import.meta.url);

function createOfflineCandidate(name: string, directory: string, ratio?: number) {
  const args = ['preflight', directory, ...OFFLINE_FLAGS];
  return createCommandCandidate(name, args, { goals: ratio ? { ratio } : {}, expected: 'ok' });
}

/** Creates a candidate that imports the built library in a new process, and checks `directory` with it. */
function createLibraryCandidate(directory: string, ratio: number): BenchmarkCandidate {
  const options = { path: directory, offline: true, source: CALLER_IP, ignore: ['user-not-compared'] };
  const script = `import { preflight } from ${JSON.stringify(LIBRARY_URL)};
console.log((await preflight(${JSON.stringify(options)})).verdict);`;
  const compileCacheDirectory = createScratchDirectory();
  return {
    name: "The library's `preflight`",
    goals: { ratio },
    async run() {
      const args = ['--input-type=module', '--eval', script];
      // The launcher enables the compile cache, but the library leaves that to its caller.
      const env = buildIsolatedEnv({ NODE_COMPILE_CACHE: compileCacheDirectory });
      assert.equal((await promisify(execFile)(process.execPath, args, { env })).stdout, 'ok\n');
    },
  };
}

async function createValidateBenchmark(title: string, directory: string, candidate: BenchmarkCandidate) {
  await initializeTerraform(directory);
  const baseline = { name: '`terraform validate`', run: () => execTerraform(directory, 'validate') };
  return { title, baseline, candidates: [candidate], maxRounds: 5 };
}

function createVpcModuleDirectory(source: string) {
  const networkHcl = `
module "vpc" {
  source             = ${JSON.stringify(resolve(source))}
  cidr               = "10.0.0.0/16"
  azs                = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
  public_subnets     = ["10.0.1.0/24", "10.0.2.0/24", "10.0.3.0/24"]
  private_subnets    = ["10.0.11.0/24", "10.0.12.0/24", "10.0.13.0/24"]
  enable_nat_gateway = true
}
resource "aws_security_group" "ssh" {
  vpc_id = module.vpc.vpc_id
  ingress {
    from_port   = 22
    to_port     = 22
    protocol    = "tcp"
    cidr_blocks = ["${CALLER_IP}/32"]
  }
}`;
  return createInstanceDirectory('module.vpc.public_subnets[0]', 'aws_security_group.ssh.id', networkHcl);
}

/** Creates `count` instances in one security group, which has a rule for each of them and one for `sshCidr`. */
function createSharedGroupDirectory(count: number, sshCidr: string) {
  const networkHcl = `
resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
resource "aws_subnet" "main" {
  vpc_id     = aws_vpc.main.id
  cidr_block = "10.0.0.0/17"
}
resource "aws_internet_gateway" "main" { vpc_id = aws_vpc.main.id }
resource "aws_route" "internet" {
  route_table_id         = aws_vpc.main.main_route_table_id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.main.id
}
resource "aws_security_group" "ssh" { vpc_id = aws_vpc.main.id }
resource "aws_vpc_security_group_ingress_rule" "ssh" {
  count             = ${count + 1}
  security_group_id = aws_security_group.ssh.id
  ip_protocol       = "tcp"
  from_port         = 22
  to_port           = 22
  cidr_ipv4         = count.index == 0 ? "${sshCidr}" : "\${cidrhost("10.1.0.0/16", count.index)}/32"
}`;
  const directory = createInstanceDirectory('aws_subnet.main.id', 'aws_security_group.ssh.id', networkHcl);
  writeFileSync(join(directory, 'override.tf'), `resource "aws_instance" "web" { count = ${count} }\n`);
  return directory;
}

const job: Job = async function* (context) {
  const { seed } = context;
  const rootDirectory = await generateStackDirectory(30, seed);
  yield {
    title: 'one root module of 30 resources',
    baseline: { name: '`tflint`', run: () => execTflint(rootDirectory) },
    candidates: [createOfflineCandidate('`--offline`', rootDirectory, 2), createLibraryCandidate(rootDirectory, 2)],
  };
  for (const resourceCount of [30, 500]) {
    const directory = await generateStackDirectory(resourceCount, seed);
    yield createValidateBenchmark(
      `a directory of ${resourceCount} resources`,
      directory,
      createOfflineCandidate('`--offline`', directory, 0.12),
    );
  }

  const dataSources = `data "aws_subnet" "a" { id = "${DEMO_IDS.subnet}" }\ndata "aws_security_group" "a" { name = "web" }`;
  const existingVpcDirectory = createInstanceDirectory(
    'data.aws_subnet.a.id',
    'data.aws_security_group.a.id',
    dataSources,
  );
  const onlineOptions = { env: await serveAccount(buildAccount(), context), goals: { ratio: 0.12 }, expected: 'ok' };
  yield createValidateBenchmark(
    'an instance in an existing VPC',
    existingVpcDirectory,
    createCommandCandidate('With look-ups', ['preflight', existingVpcDirectory, '--json'], onlineOptions),
  );

  if (VPC_MODULE) {
    const directory = createVpcModuleDirectory(VPC_MODULE);
    yield createValidateBenchmark(
      'an instance on the community VPC module',
      directory,
      createOfflineCandidate('`--offline`', directory, 0.25),
    );
  } else console.log('\npreflight: skipping the community VPC module: SSHWHY_BENCH_VPC_MODULE is not set');

  yield createGrowthBenchmark('the resources', 500, async (count) =>
    createOfflineCandidate(formatInputSize(count, 'resources'), await generateStackDirectory(count, seed)),
  );
  for (const [expected, sshCidr] of [
    ['ok', `${CALLER_IP}/32`],
    ['fail', '192.0.2.1/32'],
  ] as const) {
    yield createGrowthBenchmark(`the instances and rules of a security group (${expected})`, 100, (count) => {
      const args = ['preflight', createSharedGroupDirectory(count, sshCidr), ...OFFLINE_FLAGS];
      return createCommandCandidate(formatInputSize(count, 'instances'), args, { expected });
    });
  }
  yield createGrowthBenchmark('the template', 2000, async (lineCount) => {
    const directory = await generateStackDirectory(10, seed);
    writeFileSync(
      join(directory, 'hosts.tftpl'),
      repeatText(lineCount, (index) => `host-${seed}-${index} \${name}\n`),
    );
    const templateResource = `resource "terraform_data" "hosts" {
      provisioner "local-exec" {
        command = "echo \${md5(templatefile("hosts.tftpl", { name = "web" }))}"
      }
    }\n`;
    writeFileSync(join(directory, 'hosts.tf'), templateResource);
    return createOfflineCandidate(formatInputSize(lineCount, 'lines'), directory);
  });
};

export default job;
