import { appendFileSync, readFileSync } from 'node:fs';
import { serveDemo } from '../api.ts';
import { createAwsCliBaseline } from '../aws-cli.ts';
import { createCommandCandidate, MB, writeScratchFile } from '../command.ts';
import { createGrowthBenchmark, type Job } from '../harness.ts';

const formatRefusedLine = (host: string, port = '22') =>
  `ssh: connect to host ${host} port ${port}: Connection refused\n`;

function createLogCandidateFactory(buildSegment: (index: number) => string) {
  return (megabytes: number) => {
    const file = writeScratchFile('run.log', '');
    for (let index = 0, writtenMegabytes = 0; writtenMegabytes < megabytes; writtenMegabytes++) {
      let block = '';
      while (block.length < MB) block += buildSegment(index++);
      appendFileSync(file, block);
    }
    appendFileSync(file, `\n${formatRefusedLine('192.0.2.1')}`);
    return createCommandCandidate(`${megabytes} MB`, ['log', file, '--offline', '--json'], {
      goals: { mb: 150 },
      expected: 'fail',
    });
  };
}

const job: Job = async function* (context) {
  const { target, port, env } = await serveDemo('healthy', context);
  const stdin = formatRefusedLine('127.0.0.1', port);
  yield {
    title: 'one failure',
    baseline: createAwsCliBaseline(env, target),
    candidates: [
      createCommandCandidate('`--offline`', ['log', '--offline', '--json'], { stdin, expected: 'fail' }),
      createCommandCandidate('With a live diagnosis', ['log', '--json'], { env, stdin, expected: 'fail' }),
    ],
  };

  const applyLog = readFileSync(new URL('../../../fixtures/logs/terraform.log', import.meta.url), 'utf8');
  yield createGrowthBenchmark(
    'the output of an apply',
    10,
    createLogCandidateFactory(() => applyLog),
  );
  yield createGrowthBenchmark(
    'one line',
    10,
    createLogCandidateFactory(() => 'word '.repeat(1000)),
  );
  yield createGrowthBenchmark(
    'the distinct failures',
    10,
    createLogCandidateFactory((index) => formatRefusedLine(`h${context.seed}-${index}`)),
  );
};

export default job;
