import { once } from 'node:events';
import { importProbe, importSessionSettings } from '../../sources/ssh/index.ts';
import { createIdleTimeout } from '../../util/idle-timeout.ts';
import type { RunContext } from './run-context.ts';

/** Once the session is open, the event loop is idle for this long only while a response is pending. */
const IDLE_DELAY_MS = 3;

export const importPipeline = (): Promise<typeof import('../pipeline/index.ts')> => import('../pipeline/index.ts');

/** Loads the rules and the SSH client while the first API request is in flight, so that they do not delay it. */
export async function preloadModules({ getAwsSession, request, signal }: RunContext): Promise<void> {
  await getAwsSession();
  await once(createIdleTimeout(IDLE_DELAY_MS), 'abort', { signal });
  await Promise.all([
    importPipeline(),
    ...(request.probe ? [importProbe().then(({ loadSsh2 }) => loadSsh2()), importSessionSettings()] : []),
  ]);
}
