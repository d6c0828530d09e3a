import type { ConnectionAttempt, ConnectionStage, FailureKind, Probe } from '../../src/model/probe.ts';
import { CALLER, DEPLOY_KEY } from './evidence.ts';

export const STAGES: ConnectionStage[] = ['dns', 'tcp', 'banner', 'key-exchange', 'host-key', 'login', 'command'];

const buildStageTimings = (lastStage: ConnectionStage) =>
  STAGES.slice(0, STAGES.indexOf(lastStage) + 1).map((stage) => ({ stage, ms: 10 }));
const ACCEPTED_LOGIN = { user: 'ubuntu', methods: ['publickey'], offeredKeys: [DEPLOY_KEY], acceptedKey: DEPLOY_KEY };

export function buildSuccessfulAttempt(observedSource = CALLER): ConnectionAttempt {
  const command = { exitStatus: 0, otherOutput: '', observedSource };
  return { startMs: 0, stages: buildStageTimings('command'), outcome: 'succeeded', login: ACCEPTED_LOGIN, command };
}

export function buildFailedAttempt(
  stage: ConnectionStage,
  kind: FailureKind,
  overrides: Partial<ConnectionAttempt> = {},
  detail = 'detail',
): ConnectionAttempt {
  return { startMs: 0, stages: buildStageTimings(stage), outcome: { stage, kind, detail }, ...overrides };
}

export function buildDeniedAttempt(
  user: string,
  offeredKeys = [DEPLOY_KEY],
  methods = ['publickey'],
): ConnectionAttempt {
  return buildFailedAttempt('login', 'denied', { login: { user, methods, offeredKeys } });
}

export function buildFailedCommandAttempt(user: string, exitStatus: number, otherOutput: string): ConnectionAttempt {
  return buildFailedAttempt('command', 'exit-status', {
    login: { ...ACCEPTED_LOGIN, user },
    command: { exitStatus, otherOutput },
  });
}

export function buildAbandonedAttempt(stage: ConnectionStage): ConnectionAttempt {
  return { startMs: 0, stages: buildStageTimings(stage), outcome: 'abandoned' };
}

export function buildProbe(...attempts: ConnectionAttempt[]): Probe {
  return { attempts, finished: true };
}
