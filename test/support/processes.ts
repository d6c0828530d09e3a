import { readFileSync } from 'node:fs';

/** Checks whether process `pid` is running. A zombie keeps its /proc entry until it is reaped, and does not count. */
export function isRunning(pid: number) {
  try {
    return !/\) Z/.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
