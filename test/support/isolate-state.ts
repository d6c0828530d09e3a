import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { beforeEach } from 'vitest';

/** Keeps recorded login denials out of the developer's home directory, and out of the next test. */
function resetStateDirectory() {
  process.env.XDG_STATE_HOME = join(process.env.SSHWHY_TEST_SCRATCH!, `state-${randomUUID()}`);
}

resetStateDirectory();
beforeEach(resetStateDirectory);
