import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as fc from 'fast-check';
import {
  buildAccount,
  createAclEntry,
  createRoute,
  createTcpPermission,
  DEMO_IDS,
  INSTANCE_NAME,
} from '../../../src/cli/demo/account.ts';
import { LOOPBACK } from '../../../src/cli/demo/loopback.ts';
import { buildIsolatedEnv, createScratchDirectory, runSshwhy } from '../../support/cli.ts';
import { serveAccount, serveDemo } from '../api.ts';
import { createAwsCliBaseline } from '../aws-cli.ts';
import { createCommandCandidate, formatInputSize, repeatText, writeScratchFile } from '../command.ts';
import { createGrowthBenchmark, type Job, type JobContext } from '../harness.ts';

const GROUP_SIZE = 20;
const LIBRARY_SCRIPT = `const { diagnose } = await import('${new URL('../../../dist/index.js', import.meta.url)}');
console.log((await diagnose({ target: process.argv[1], port: Number(process.argv[2]) })).verdict);`;

/** Builds an account with `GROUP_SIZE` instances that share the Name tag `INSTANCE_NAME`. */
function buildAccountWithGroup() {
  const account = buildAccount({});
  const [instance] = account.Instances;
  const Instances = Array.from({ length: GROUP_SIZE }, (_, index) => ({
    ...JSON.parse(
      JSON.stringify(instance)
        .replaceAll(LOOPBACK, `127.0.1.${index + 1}`)
        .replaceAll(DEMO_IDS.interface, `eni-${String(index).padStart(17, '0')}`),
    ),
    InstanceId: `i-${String(index).padStart(17, '0')}`,
    LaunchTime: instance?.LaunchTime,
  }));
  return { ...account, Instances };
}

/** Builds a security group, a network ACL and a route table in which the matching rule comes after many others. */
async function buildAccountWithManyRules(ruleCount: number, { seed }: JobContext) {
  const draws = await fc.sample(fc.noBias(fc.nat(2 ** 16 - 1)), { seed, numRuns: ruleCount });
  const cidrs = [...new Set(draws)].map((draw) => `172.16.${draw >> 8}.${draw & 255}/32`);
  const buildDenyEntries = (direction: 'in' | 'out') =>
    cidrs
      .slice(0, ruleCount / 25)
      .map((CidrBlock, index) => ({ ...createAclEntry(direction, index + 1, 'deny', [22, 22]), CidrBlock }));
  return buildAccount({
    ingress: [...cidrs.map((cidr) => createTcpPermission(22, cidr)), createTcpPermission(22, '203.0.113.0/24')],
    aclEntries: [
      ...buildDenyEntries('in'),
      ...buildDenyEntries('out'),
      createAclEntry('in', 9000, 'allow'),
      createAclEntry('out', 9000, 'allow'),
    ],
    routes: [...cidrs.slice(0, ruleCount / 2), '0.0.0.0/0'].map((cidr) =>
      createRoute(cidr, { GatewayId: DEMO_IDS.gateway }),
    ),
  });
}

const job: Job = async function* (context) {
  const healthyDemo = await serveDemo('healthy', context);
  const blockedDemo = await serveDemo('group', context);
  const createDiagnoseCandidate = (
    name: string,
    { target, port, env }: typeof healthyDemo,
    ratio: number,
    symptom: string | null,
  ) =>
    createCommandCandidate(name, [target, '-p', port, '--json', ...(symptom ? [] : ['--no-probe'])], {
      env,
      goals: { ratio },
      expected: ({ verdict, targets }) =>
        assert.deepEqual([verdict, targets?.[0].symptom], [symptom === 'timeout' ? 'fail' : 'ok', symptom]),
    });
  const { target, port, env } = healthyDemo;
  const snapshotPath = join(createScratchDirectory(), 'evidence.json');
  await runSshwhy([target, '-p', port, '--save', snapshotPath], { env });
  yield {
    title: 'one instance',
    baseline: createAwsCliBaseline(env, target),
    candidates: [
      createDiagnoseCandidate('`--no-probe`', healthyDemo, 0.45, null),
      createDiagnoseCandidate('Healthy login', healthyDemo, 0.5, 'connected'),
      createDiagnoseCandidate('Confirmed block', blockedDemo, 1.5, 'timeout'),
      createCommandCandidate('`--snapshot`', ['--snapshot', snapshotPath, '--json'], {
        goals: { ratio: 0.8 },
        expected: 'ok',
      }),
      createCommandCandidate('`external`', ['external'], {
        env,
        stdin: JSON.stringify({ target, port }),
        goals: { ratio: 1.4 },
        expected: 'ok',
      }),
      {
        name: "The library's `diagnose`, with login",
        async run() {
          const args = ['--input-type=module', '-e', LIBRARY_SCRIPT, target, port];
          const { stdout } = await promisify(execFile)(process.execPath, args, { env: buildIsolatedEnv(env) });
          assert.equal(stdout, 'ok\n');
        },
      },
    ],
  };

  const groupAccount = buildAccountWithGroup();
  const groupEnv = await serveAccount(groupAccount, context);
  const inventoryPath = writeScratchFile(
    'hosts.ini',
    repeatText(
      GROUP_SIZE,
      (index) => `web${index} ansible_user=ubuntu ansible_host=${groupAccount.Instances[index].PublicIpAddress}\n`,
    ),
  );
  const createGroupCandidate = (name: string, args: string[]) =>
    createCommandCandidate(name, [...args, '--no-probe', '--json'], {
      env: groupEnv,
      expected: ({ verdict, targets }) => assert.deepEqual([verdict, targets?.length], ['ok', GROUP_SIZE]),
    });
  yield {
    title: `${GROUP_SIZE} instances, with \`--no-probe\``,
    baseline: createAwsCliBaseline(env, target),
    candidates: [
      createGroupCandidate('A shared Name tag', [INSTANCE_NAME]),
      createGroupCandidate('`--inventory`', ['all', '--inventory', inventoryPath]),
    ],
  };

  const createManyRulesCandidate = async (ruleCount: number) => {
    const env = await serveAccount(await buildAccountWithManyRules(ruleCount, context), context);
    return {
      env,
      ...createDiagnoseCandidate(
        `\`--no-probe\`, ${formatInputSize(ruleCount, 'rules')}`,
        { target, port: '22', env },
        0.8,
        null,
      ),
    };
  };
  const quotaCandidate = await createManyRulesCandidate(1000);
  yield {
    title: "at AWS's highest quotas",
    baseline: createAwsCliBaseline(quotaCandidate.env, target),
    candidates: [quotaCandidate],
  };
  yield createGrowthBenchmark('the rules', 1000, async (ruleCount) => ({
    ...(await createManyRulesCandidate(ruleCount)),
    goals: {},
  }));
};

export default job;
