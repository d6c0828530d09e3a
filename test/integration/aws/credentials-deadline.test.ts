import { expect, test, vi } from 'vitest';
import { openAwsSession } from '../../../src/sources/aws/session.ts';
import { buildIsolatedEnv } from '../../support/cli.ts';

const { loadCredentials, createIdleTimeout } = vi.hoisted(() => ({
  loadCredentials: vi.fn(),
  createIdleTimeout: vi.fn(),
}));
vi.mock(import('../../../src/util/idle-timeout.ts'), () => ({ createIdleTimeout }));
vi.mock(import('../../../src/sources/aws/credentials/index.ts'), async (importOriginal) => ({
  ...(await importOriginal()),
  selectCredentialSource: () => ({ origin: { kind: 'profile', name: 'ops' }, load: loadCredentials }),
}));

/** Returns once the session has noticed that its deadline has passed, and is still waiting for credentials. */
async function openAfterDeadline() {
  const credentials = Promise.withResolvers();
  const minimumWait = new AbortController();
  const addEventListener = vi.spyOn(minimumWait.signal, 'addEventListener');
  loadCredentials.mockReturnValue(credentials.promise);
  createIdleTimeout.mockReturnValue(minimumWait.signal);
  const session = openAwsSession({ env: buildIsolatedEnv(), deadline: 0 });
  await expect.poll(() => addEventListener).toHaveBeenCalled();
  return { session, credentials, minimumWait };
}

test('accepts credentials that load after a slow startup has used up the timeout', async () => {
  const { session, credentials } = await openAfterDeadline();
  credentials.resolve({ accessKeyId: 'ops', secretAccessKey: 'secret' });
  const { loadCredentials: getCredentials, close } = await session;
  expect(await getCredentials()).toMatchObject({ accessKeyId: 'ops' });
  close();
});

test('rejects a credential source that has not responded after the minimum wait', async () => {
  const { session, minimumWait } = await openAfterDeadline();
  minimumWait.abort();
  await expect(session).rejects.toMatchObject({ code: 'no-credentials' });
});
