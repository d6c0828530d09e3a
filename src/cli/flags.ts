import { type Command, InvalidArgumentError, Option } from 'commander';
import type { LiveRequest } from '../actions/diagnose/request.ts';
import type { TunnelType } from '../model/alternative-paths.ts';
import type { ClientName } from '../model/probe.ts';
import { DURATION_ERROR, parseDurationMs } from '../util/duration.ts';

const OUTPUT_FORMATS = ['text', 'json', 'sarif', 'junit', 'markdown'] as const;
export type OutputFormat = (typeof OUTPUT_FORMATS)[number];

const FAIL_LEVELS = ['error', 'unknown', 'warning'] as const;
export type FailLevel = (typeof FAIL_LEVELS)[number];

const CLIENTS: ClientName[] = ['openssh', 'terraform'];
export const TUNNEL_TYPES: TunnelType[] = ['eice', 'ssm'];

const MINUTE_MS = 60_000;
// Node's timers overflow at 24.8 days, and no run needs more than one day.

export interface OutputFlags {
  format?: OutputFormat;
  plain?: boolean;
  verbose?: boolean;
  failOn: FailLevel;
  ignore?: string[];
}

export interface AwsFlags {
  region?: string;
  profile?: string;
}

export interface ConnectionFlags
  extends Pick<
    LiveRequest,
    'user' | 'port' | 'source' | 'client' | 'jump' | 'via' | 'instanceConnect' | 'sshConfig' | 'hostKey' | 'scriptPath'
  > {
  identity?: string[];
  variables?: LiveRequest['variables'];
}

export interface LiveFlags extends AwsFlags, ConnectionFlags {
  timeout: number;
  inventory?: string[];
  probe?: boolean;
}

export function parseDurationFlag(text: string): number {
  const durationMs = parseDurationMs(text);
  if (!durationMs) throw new InvalidArgumentError(DURATION_ERROR);
  return durationMs;
}

export function parsePortFlag(text: string): number {
  const port = /^\s*\d+\s*$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65535) throw new InvalidArgumentError('Expected a port from 1 to 65535.');
  return port;
}

export function appendFlagValue(value: string, previous: string[] = []): string[] {
  return [...previous, value];
}

function appendCodes(text: string, previous: string[] = []): string[] {
  return [...previous, ...(text.toLowerCase().match(/[^\s,]+/g) ?? [])];
}

/** Validates `--ignore` before the run, so that a misspelled code fails immediately. */
async function checkIgnoreFlag(command: Command): Promise<void> {
  const { ignore } = command.opts<OutputFlags>();
  if (ignore) (await import('../actions/pipeline/ignore.ts')).checkIgnoreCodes(ignore);
}

export function addOutputFlags(command: Command): void {
  command
    .optionsGroup('Output:')
    .addOption(new Option('--json', 'print the report as JSON').implies({ format: 'json' }))
    .addOption(new Option('--format <format>', 'print the report in this format').choices(OUTPUT_FORMATS))
    .option('-v, --verbose', "in text, add each value's origin, passing targets and notes")
    .option('--plain', 'for screen readers: no TUI, color or cursor movement, and words instead of symbols')
    // All terminal output, including progress lines, already respects TERM=dumb.
    .on('option:plain', () => Object.assign(process.env, { TERM: 'dumb' }))
    .addOption(
      new Option('--fail-on <level>', 'the lowest result that fails the run').choices(FAIL_LEVELS).default('unknown'),
    )
    .option('--ignore <codes>', 'report these findings as notes; repeatable or comma-separated', appendCodes)
    .hook('preAction', checkIgnoreFlag);
}

export function addAwsFlags(command: Command): void {
  command
    .optionsGroup('AWS:')
    .option('--region <region>', "the region (default: the AWS CLI's, such as AWS_REGION)")
    .option('--profile <profile>', "the profile (default: the AWS CLI's, such as AWS_PROFILE)");
}

/** Adds `--var` and `--var-file`, which are collected in `variables` in command-line order. */
export function addVariableFlags(command: Command, scope = ''): void {
  command
    .option('--var <name=value>', `set an input variable${scope}; repeatable`)
    .option('--var-file <file>', `read variables from a .tfvars file${scope}; repeatable`);
  for (const kind of ['var', 'var-file'] as const) {
    command.on(`option:${kind}`, (text: string) =>
      command.setOptionValue('variables', [...(command.getOptionValue('variables') ?? []), { kind, text }]),
    );
  }
}

export function addConnectionFlags(command: Command): void {
  command
    .optionsGroup('Connection:')
    .option('-l, --user <user>', "the login user (default: from ssh_config, then the AMI's default user)")
    .option('-i, --identity <file>', 'a private key; repeatable (default: the agent and ~/.ssh)', appendFlagValue)
    .option('-p, --port <port>', 'the SSH port (default: 22)', parsePortFlag)
    .option('--source <address>', 'the IP address, CIDR block or instance that connects (default: detected)')
    .option('-J, --jump <hosts>', 'comma-separated jump hosts, each [user@]host[:port]')
    .addOption(
      new Option('--via <tunnel>', 'connect through an Instance Connect Endpoint or Session Manager').choices(
        TUNNEL_TYPES,
      ),
    )
    .option('--instance-connect', 'push an ephemeral key if your keys are rejected')
    .option('-F, --ssh-config <file>', 'the ssh_config to use, or "none" (default: ~/.ssh/config)')
    .addOption(new Option('--client <client>', 'the SSH client to emulate; openssh by default').choices(CLIENTS))
    .option('--host-key <key>', 'the expected host key: a public key or SHA256: fingerprint')
    .option('--script-path <remote-path>', "with --client terraform, the connection's script_path");
  addVariableFlags(command, ', for a Terraform address');
}

export function createInventoryOption(): Option {
  const description = 'an Ansible inventory, in which the target is a host, group or pattern; repeatable';
  return new Option('--inventory <path>', description).argParser((text, previous?: string[]) =>
    appendFlagValue(parsePathFlag(text), previous),
  );
}

export function createTimeoutOption(defaultMs: number): Option {
  return createDurationOption('--timeout', 'the time limit for the run, such as 90s or 5m', defaultMs);
}

export function createDurationOption(flag: string, description: string, defaultMs: number): Option {
  const defaultLabel = defaultMs % MINUTE_MS === 0 ? `${defaultMs / MINUTE_MS}m` : `${defaultMs / 1000}s`;
  return new Option(`${flag} <duration>`, description).argParser(parseDurationFlag).default(defaultMs, defaultLabel);
}

function parsePathFlag(text: string): string {
  if (text === '' || text === '-') throw new InvalidArgumentError('Expected a path.');
  return text;
}

export function addSaveFlags(command: Command): void {
  command
    .optionsGroup('Evidence:')
    .option('--save <file>', 'write all the evidence to this file', parsePathFlag)
    .option(
      '--since <when>',
      'list the changes on the path since saved evidence, a date or a duration (2d)',
      parsePathFlag,
    );
}

export function createSnapshotOption(): Option {
  const description = 'check saved evidence, or a directory of `aws ec2 describe-*` JSON';
  return new Option('--snapshot <path>', description).argParser(parsePathFlag);
}
