// Preloaded into the command: its clock moves an hour ahead once the file in SSHWHY_TEST_CLOCK_FILE exists.
import { existsSync } from 'node:fs';

const HOUR_MS = 3_600_000;
const getRealTime = Date.now;

Date.now = () => getRealTime() + (existsSync(process.env.SSHWHY_TEST_CLOCK_FILE!) ? HOUR_MS : 0);
