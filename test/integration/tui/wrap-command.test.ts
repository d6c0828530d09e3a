import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { wrapCommands } from '../../../src/tui/wrap-command.ts';

/** Runs `script` with stubs of aws and ssh that print their arguments. */
function runWithStubs(script: string) {
  const stubs = `aws() { printf '<%s>' "$@"; }; ssh() { aws "$@"; }`;
  return execFileSync('sh', ['-c', `${stubs}\n${script}`], { encoding: 'utf8' });
}

test
  .skipIf(process.platform === 'win32')
  .each([
    `aws ec2 tag --tags 'Key=a --b,Value=it'"'"'s  -x' --id "a -b" --region eu-west-1`,
    'ssh -i a\\ -b -o ProxyCommand="aws ssm --target %h" me@host',
    'id=$(aws ec2 allocate-address --domain vpc --output text)\naws ec2 associate-address --allocation-id "$id"',
    'aws ec2 wait --id a # then --check',
  ])('wrapping %j does not change its arguments', (command) => {
  const wrapped = wrapCommands(command, 20);
  expect(wrapped.includes(' \\\n')).toBe(!command.includes('#'));
  expect(runWithStubs(wrapped.replaceAll('\n', '\n  '))).toBe(runWithStubs(command));
});
