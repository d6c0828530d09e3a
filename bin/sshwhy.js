#!/usr/bin/env node
import { enableCompileCache } from 'node:module';

/** Node's own exit code for an uncaught error is 1, which callers would read as the verdict `fail`. */
function exitWithLoadError(error) {
  console.error(`sshwhy: The installation is damaged; reinstall sshwhy: ${error.message}`);
  process.exit(2);
}

enableCompileCache();
try {
  const { runCli } = await import('../dist/main.js');
  runCli(exitWithLoadError);
} catch (error) {
  exitWithLoadError(error);
}
