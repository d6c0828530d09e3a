import { onTestFinished } from 'vitest';
import { createUnauthorizedError, type RecordedEc2Call } from '../../src/cli/demo/ec2-endpoint.ts';
import { startDemo } from '../../src/cli/demo/index.ts';
import type { Report } from '../../src/model/report.ts';
import { runSshwhy } from './cli.ts';
import { EXTENDED_TIMEOUTS_ENV } from './clock.ts';

/** Starts a demo scenario for the current test. The returned `run` executes the built CLI against it. */
export async function startScenario(...scenario: Parameters<typeof startDemo>) {
  const { request, endpoint, close } = await startDemo(...scenario);
  onTestFinished(close);
  return {
    endpoint,
    run: (args: string[], env: Record<string, string | undefined> = {}) =>
      runSshwhy(['-p', String(request.port), ...args], { env: { ...request.env, ...EXTENDED_TIMEOUTS_ENV, ...env } }),
  };
}

/** Returns EC2 endpoint options that deny every call to `action`. */
export function denyAction(action: string) {
  return { intercept: (call: RecordedEc2Call) => (call.action === action ? createUnauthorizedError(call) : undefined) };
}

/** Lists the layers that have an error finding, root cause first. */
export function listErrorLayers({ findings }: Report) {
  return [...new Set(findings.filter(({ severity }) => severity === 'error').map(({ layer }) => layer))];
}

/** Collapses whitespace in `text`, so that assertions do not depend on line wrapping. */
export function unwrapLines(text: string) {
  return text.replace(/\s+/g, ' ');
}
