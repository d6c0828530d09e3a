import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { DEMO_IDS } from '../../src/cli/demo/account.ts';
import { startDemo } from '../../src/cli/demo/index.ts';
import { listenOnLoopback } from '../../src/cli/demo/loopback.ts';
import type { ScenarioName } from '../../src/cli/demo/scenario-names.ts';
import { createRunCommandApi, createSsmError, type FakeAgent } from './run-command.ts';

/** Builds the output of an inspection script that printed only its request. */
export function buildScriptOutput(user: string, port: number | undefined, source = '203.0.113.7') {
  const lines = ['uid 0', 'time 1800000000', `user ${user}`, `port ${port}`, `source ${source}`];
  const body = lines.map((line) => `@|${line}`).join('\n');
  return `@@sshwhy 1\n@@begin request\n${body}\n@@end request 0 ${body.length}\n`;
}

/** Starts the demo `scenario` for the current test, with an online agent that returns `buildScriptOutput`. */
export async function startDemoWithAgent(scenario: ScenarioName) {
  const demo = await startDemo(scenario);
  onTestFinished(demo.close);
  const ssm = createRunCommandApi();
  const stdout = buildScriptOutput(demo.request.user ?? 'ubuntu', demo.request.port);
  const agent: FakeAgent = { runScript: async () => ({ status: 0, stdout, stderr: '' }) };
  ssm.agents.set(DEMO_IDS.instance, agent);
  const { port, close } = await listenOnLoopback(
    createServer(async (request, response) => {
      const body = await text(request);
      const result = ssm.handleRequest(request.headers['x-amz-target'], body) ?? createSsmError('InvalidAction');
      response.writeHead(result.status).end(result.body);
    }),
  );
  onTestFinished(close);
  const env = { ...demo.request.env, AWS_ENDPOINT_URL_SSM: `http://127.0.0.1:${port}` };
  return { account: demo.account, ssm, agent, request: { ...demo.request, env } };
}
