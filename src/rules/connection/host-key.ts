import { join } from 'shlex';
import {
  createManualFix,
  defineFinding,
  defineFindings,
  type FixProposal,
  getStepStatus,
  type RawFinding,
} from '../../engine/finding.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import type { Target } from '../../model/evidence.ts';
import type { HostTrust } from '../../model/handshake.ts';
import { getSshClient, usesInventory } from '../../model/ssh-client.ts';
import { formatSourceLocation } from '../../model/value-origin.ts';
import { collapseWhitespace } from '../../util/text.ts';
import { handshakeFindings } from './handshake.ts';
import {
  type ConnectionPhase,
  createIncompletePhaseResult,
  createPhaseResult,
  formatTargetEndpoint,
  getPhaseProgress,
} from './progress.ts';

const HOST_KEY: ConnectionPhase = {
  layer: 'host-key',
  title: 'Host key',
  noun: 'host key check',
  precedingStage: 'key-exchange',
  lastStage: 'host-key',
};

const KNOWN_HOSTS_STATUS_LABELS: Record<NonNullable<HostTrust['knownHosts']>['status'], string> = {
  match: 'matches known_hosts',
  unknown: 'not in known_hosts',
  'other-type': 'known_hosts has a key of another type',
  authority: 'known_hosts has a certificate authority',
  changed: 'differs from known_hosts',
  revoked: 'revoked',
  unparsed: 'known_hosts has a line that cannot be parsed',
};

/** `key` is the type and fingerprint of the key that the host presented. */
interface HostKeyArgs {
  name: string;
  key: string;
}

/** `entryLocation` is the file and line in known_hosts. `isCheckingDisabled` means StrictHostKeyChecking no. */
interface KnownHostsArgs extends HostKeyArgs {
  entryLocation: string;
  isCheckingDisabled: boolean;
}

function describeSshBehavior(isCheckingDisabled: boolean): string {
  return isCheckingDisabled
    ? 'With StrictHostKeyChecking no, ssh warns and continues, without passwords or forwarding.'
    : 'ssh refuses to connect.';
}

const findings = defineFindings({
  'host-key-changed': defineFinding<KnownHostsArgs & { differsFromConsole: boolean }>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ name }) => `The host key of ${name} has changed for an unknown reason.`,
    formatMessage: ({ name, key, entryLocation, isCheckingDisabled, differsFromConsole }) =>
      `${name} presents ${key}, which is not the key in ${entryLocation}${
        differsFromConsole
          ? ", nor one in the instance's console output: another host may be responding"
          : '. The host was rebuilt, or another host is responding'
      }. ${describeSshBehavior(isCheckingDisabled)} sshwhy tried no login. Check the fingerprint on the host itself before you remove the old key.`,
  }),
  'host-key-replaced': defineFinding<KnownHostsArgs & { confirmationSource: string }>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ name }) => `known_hosts contains an outdated key for ${name}.`,
    formatMessage: ({ name, key, entryLocation, isCheckingDisabled, confirmationSource }) =>
      `${name} presents ${key}, which matches ${confirmationSource}: the host was rebuilt, or took over the IP address. ${entryLocation} still contains the old key. ${describeSshBehavior(isCheckingDisabled)}`,
  }),
  'host-key-revoked': defineFinding<KnownHostsArgs>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ name }) => `The host key of ${name} is revoked.`,
    formatMessage: ({ name, key, entryLocation, isCheckingDisabled }) =>
      `${name} presents ${key}, which ${entryLocation} marks @revoked. ${describeSshBehavior(isCheckingDisabled)} sshwhy tried no login. Generate new host keys.`,
  }),
  'host-key-unknown': defineFinding<HostKeyArgs & { matchesConsole: boolean; isAnsible: boolean }>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ name }) => `ssh refuses ${name}, which is not in known_hosts.`,
    formatMessage: ({ name, key, matchesConsole, isAnsible }) =>
      `${name} is not in known_hosts and ${isAnsible ? 'Ansible checks host keys, with no terminal to confirm one' : 'StrictHostKeyChecking or BatchMode is yes'}, so ssh fails with "Host key verification failed". It presents ${key}${
        matchesConsole ? ', which matches the console output' : '; check that on the host itself'
      }.`,
  }),
  'known-hosts-unread': defineFinding<{ name: string; file: string; line: number; form: 'bom' | 'utf-16' }>({
    layer: 'host-key',
    severity: 'warning',
    formatSummary: ({ name, file }) => `ssh ignores the line for ${name} in ${file}.`,
    formatMessage: ({ name, file, line, form }) =>
      `${file}:${line} lists ${name}, but the file ${form === 'bom' ? 'starts with a byte order mark' : 'is saved as UTF-16'}, so ssh ignores that line.`,
  }),
  'host-key-not-compared': defineFinding<HostKeyArgs & { entryLocation: string; isUnparsed: boolean }>({
    layer: 'host-key',
    severity: 'undecided',
    formatSummary: ({ name }) => `The host key of ${name} cannot be compared with known_hosts.`,
    formatMessage: ({ name, key, entryLocation, isUnparsed }) =>
      `${name} presents ${key}. ${entryLocation} lists the host with a key ${
        isUnparsed ? 'that is malformed or of an unrecognized type' : 'of a type that sshwhy could not verify'
      }, so the host key may have changed.`,
  }),
  'host-certificate-not-checked': defineFinding<{ name: string; entryLocation: string }>({
    layer: 'host-key',
    severity: 'note',
    formatSummary: ({ name }) => `The host certificate of ${name} was not checked.`,
    formatMessage: ({ name, entryLocation }) =>
      `${entryLocation} trusts a certificate authority for ${name}. sshwhy cannot check certificates, so it cannot determine whether ssh accepts this one.`,
  }),
  'host-key-not-on-console': defineFinding<HostKeyArgs>({
    layer: 'host-key',
    severity: 'warning',
    formatSummary: ({ name }) => `The host key of ${name} is not the one in the console output.`,
    formatMessage: ({ name, key }) =>
      `${name} presents ${key}, but the instance's console output lists other keys. They were replaced since boot, or another host is responding. No password was sent.`,
  }),
  'host-key-mismatch': defineFinding<HostKeyArgs & { pinnedFingerprint: string }>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ name }) => `${name} does not have the pinned host key.`,
    formatMessage: ({ name, key, pinnedFingerprint }) =>
      `${name} presents ${key}, but ${pinnedFingerprint} is pinned. The pin is outdated, or another host is responding. sshwhy tried no login.`,
  }),
  'host-key-pin-passed-over': defineFinding<HostKeyArgs & { type: string }>({
    layer: 'host-key',
    severity: 'error',
    formatSummary: ({ type }) => `Terraform never requests the pinned ${type} host key.`,
    formatMessage: ({ name, key, type }) =>
      `The pin is an ${type} key, and ${name} has one, but Terraform requests ECDSA first, then RSA, regardless of the pin. It receives ${key} and fails with "knownhosts: key mismatch", even if the pin is correct. ssh would request the pinned type. Check that key on the host, and pin it instead.`,
  }),
  'host-key-pin-not-compared': defineFinding<HostKeyArgs & { pinnedFingerprint: string }>({
    layer: 'host-key',
    severity: 'undecided',
    formatSummary: ({ name }) => `${name} presented a host key other than the pinned one, but it has several.`,
    formatMessage: ({ name, key, pinnedFingerprint }) =>
      `${name} presented ${key}, not ${pinnedFingerprint}. It also has keys of other types, and the pin may be one of those. sshwhy tried no login. Pin the full public key, so that its type is requested.`,
  }),
});

function evaluateHostKeyPin({ name, pin }: HostTrust, key: string, ignoresPinnedType: boolean): RawFinding[] {
  if (!pin || pin.status === 'match') return [];
  const args = { name, key, pinnedFingerprint: pin.fingerprint };
  if (pin.status === 'mismatch') return [findings.create('host-key-mismatch', args)];
  return [
    ignoresPinnedType && pin.type
      ? findings.create('host-key-pin-passed-over', { name, key, type: pin.type })
      : findings.create('host-key-pin-not-compared', args),
  ];
}

function evaluateKnownHosts(
  { name, knownHosts, pin, console: consoleStatus }: HostTrust,
  key: string,
  usedSystemSsh: boolean,
  target: Target,
): RawFinding[] {
  if (!knownHosts) return [];
  const { status, lines, strict } = knownHosts;
  const isCheckingDisabled = strict === 'no';
  const args = {
    name,
    key,
    isCheckingDisabled,
    entryLocation: lines.map(formatSourceLocation)[0] ?? 'known_hosts',
  };
  // With StrictHostKeyChecking no, ssh continues to a login that the probe does not try.
  const mismatchSeverity = isCheckingDisabled ? 'undecided' : 'error';
  if (status === 'revoked') return [findings.create('host-key-revoked', args, { severity: mismatchSeverity })];
  if (status === 'authority') {
    // The system ssh has checked the certificate, unless a pin restricted it to another key.
    if (usedSystemSsh && !pin) return [];
    return [findings.create('host-certificate-not-checked', args, strict === 'yes' ? { severity: 'undecided' } : {})];
  }
  if (status === 'unparsed' || status === 'other-type') {
    const fix = createManualFix(
      `Connect once with ssh -v to see how it reads ${args.entryLocation}; correct or remove a malformed line.`,
    );
    return [findings.create('host-key-not-compared', { ...args, isUnparsed: status === 'unparsed' }, { fix })];
  }
  if (status === 'unknown' && strict === 'yes') {
    const isAnsible = usesInventory(target);
    const alternative = target.isJump
      ? 'set StrictHostKeyChecking accept-new for it in ssh_config: host_key_checking does not apply to a jump host'
      : 'add "-o StrictHostKeyChecking=accept-new" to ansible_ssh_common_args in the inventory';
    const fix = createManualFix(
      isAnsible
        ? `Check the fingerprint and add the host to known_hosts, or ${alternative}.`
        : 'Check the fingerprint, then connect once with ssh -o StrictHostKeyChecking=ask -o BatchMode=no.',
    );
    return [
      findings.create('host-key-unknown', { name, key, matchesConsole: consoleStatus === 'match', isAnsible }, { fix }),
    ];
  }
  if (status !== 'changed') return [];

  const createRemovalFix = (summary: string): FixProposal => ({
    summary,
    commands: [...new Set(lines.map(({ file }) => join(['ssh-keygen', '-f', file, '-R', name])))],
  });
  if (consoleStatus === 'match' || pin?.status === 'match') {
    const confirmationSource = consoleStatus === 'match' ? "the instance's console output" : 'the pinned key';
    const fix = createRemovalFix('Remove the old key.');
    return [
      findings.create(
        'host-key-replaced',
        { ...args, confirmationSource },
        { severity: isCheckingDisabled ? 'warning' : 'error', fix },
      ),
    ];
  }
  const differsFromConsole = consoleStatus === 'mismatch';
  const isSuspicious = differsFromConsole || pin?.status === 'mismatch';
  const fix = isSuspicious ? undefined : createRemovalFix('Verify the new fingerprint first, then remove the old key.');
  return [findings.create('host-key-changed', { ...args, differsFromConsole }, { severity: mismatchSeverity, fix })];
}

function checkIgnoredKnownHostsLine({ name, knownHosts }: HostTrust): RawFinding[] {
  if (!knownHosts?.ignoredLine || knownHosts.status === 'match') return [];
  const fix = createManualFix('Save the file as UTF-8 without a byte order mark.');
  return [findings.create('known-hosts-unread', { name, ...knownHosts.ignoredLine }, { fix })];
}

function describeHostTrust({ knownHosts, pin, console: consoleStatus, confirmed }: HostTrust): string {
  const labels = [
    knownHosts && KNOWN_HOSTS_STATUS_LABELS[knownHosts.status],
    pin && (pin.status === 'match' ? 'matches the pin' : 'not the pinned key'),
    consoleStatus === 'match' && 'matches the console output',
    confirmed && 'confirmed by you',
  ];
  return labels.filter(Boolean).join(', ') || 'not pinned, so any key is accepted';
}

export const hostKeyRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate(context): RuleResult {
    const { target } = context;
    const progress = getPhaseProgress(context, HOST_KEY);
    if (progress.kind !== 'passed' && progress.kind !== 'failed')
      return createIncompletePhaseResult(HOST_KEY, progress.kind, context);
    // An attempt by the system ssh does not record the host key, so use the last one that does.
    const { hostKey, hostTrust: trust } =
      target.probe?.attempts.findLast((attempt) => attempt.hostTrust) ?? progress.attempt;
    const key = hostKey ? `${hostKey.type} ${hostKey.fingerprint}` : 'accepted';
    const usedSystemSsh = target.probe?.attempts.some(({ bySystemSsh }) => bySystemSsh) ?? false;
    const rawFindings = trust
      ? [
          ...evaluateHostKeyPin(trust, key, !getSshClient(target).prefersPinnedHostKeyType),
          ...checkIgnoredKnownHostsLine(trust),
          ...evaluateKnownHosts(trust, key, usedSystemSsh, target),
        ]
      : [];
    if (trust?.console === 'mismatch' && trust.knownHosts?.status !== 'changed') {
      rawFindings.push(findings.create('host-key-not-on-console', { name: trust.name, key }));
    }
    const status = getStepStatus(rawFindings);
    if (progress.kind === 'failed' && status !== 'fail' && status !== 'unknown') {
      const rawFinding = handshakeFindings.create('handshake-failed', {
        endpoint: formatTargetEndpoint(target),
        detail: collapseWhitespace(progress.failure.detail),
      });
      return createPhaseResult(HOST_KEY, 'fail', 'rejected', [{ ...rawFinding, layer: 'host-key' }, ...rawFindings]);
    }
    return createPhaseResult(
      HOST_KEY,
      status ?? 'pass',
      trust && hostKey ? `${hostKey.type}, ${describeHostTrust(trust)}` : key,
      rawFindings,
    );
  },
});
