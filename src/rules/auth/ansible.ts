import {
  createManualFix,
  defineAssumption,
  defineFinding,
  defineFindings,
  getStepStatus,
  type RawFinding,
} from '../../engine/finding.ts';
import { classifySymptom, findDecisiveAttempt } from '../../engine/observation.ts';
import { defineRule } from '../../engine/rule.ts';
import type { RuleResult } from '../../engine/rule-context.ts';
import {
  type AnsibleInspection,
  type AnsibleRequirements,
  getTemporaryDirectory,
  type InventoryHost,
} from '../../model/ansible-host.ts';
import type { Target } from '../../model/evidence.ts';
import { formatMissingReason, isMissing, type Sourced } from '../../model/fact.ts';
import { formatOrigin } from '../../model/setting-origin.ts';
import { collapseWhitespace } from '../../util/text.ts';

const STEP = { layer: 'shell', title: 'Ansible' } as const;
/** The minimum of ansible-core 2.20 to 2.22. It only selects a warning, when the installed version is unknown. */
const CURRENT_MIN_PYTHON_VERSION = '3.9';
/** Findings about Terraform's remote-exec and about sudo in general, which this rule's own checks replace. */
const REPLACED_CODES = new Set([
  'only-one-client',
  'other-client-no-algorithm',
  'pre-banner-text-too-long',
  'script-folder-noexec',
  'script-path-unusable',
  'scp-missing',
  'profile-prints',
  'sudo-wants-password',
  'sudo-wants-tty',
]);

type BecomeFailure = Exclude<NonNullable<AnsibleInspection['become']>['result'], 'allowed'>;

interface BecomeArgs {
  result: BecomeFailure;
  loginUser: string;
  becomeUser: string;
  origin: string;
  output: string;
}

const BECOME_FAILURES: Record<BecomeFailure, (args: BecomeArgs) => { reason: string; fix: string }> = {
  missing: () => ({
    reason: 'sudo is not installed',
    fix: 'Install sudo on the host, or set ansible_become_method to a command that it has.',
  }),
  password: ({ loginUser }) => ({
    reason: `sudo asks ${loginUser} for a password`,
    fix: `Set ansible_become_password from a vault, or run Ansible with --ask-become-pass. If ${loginUser} may use sudo without a password, add a NOPASSWD rule with visudo.`,
  }),
  tty: ({ loginUser }) => ({
    reason: 'sudo requires a terminal, which pipelining does not allocate',
    fix: `Set ansible_pipelining to false for this host, or add "Defaults:${loginUser} !requiretty" with visudo.`,
  }),
  denied: ({ loginUser, becomeUser }) => ({
    reason: `sudo does not let ${loginUser} run a shell as ${becomeUser}`,
    fix: `Check ansible_become_user, and allow ${loginUser} to run any command as that user: Ansible cannot work with a list of commands.`,
  }),
};

function formatSetting({ value, origin }: Sourced<string>): string {
  return `${value} (from ${formatOrigin(origin)})`;
}

const findings = defineFindings({
  'ansible-connection-not-ssh': defineFinding<{ name: string; connection: Sourced<string> }>({
    layer: 'local',
    severity: 'undecided',
    formatSummary: ({ name, connection }) =>
      `The Ansible connection plugin of ${name} is ${connection.value}, not ssh.`,
    formatMessage: ({ name, connection }) =>
      `The connection plugin of ${name} is ${formatSetting(connection)}. sshwhy checks only the ssh plugin, so it attempted no connection.`,
  }),
  'ansible-setting-unknown': defineFinding<{ name: string; reason: string; isLoginDenied?: true }>({
    layer: 'local',
    severity: 'undecided',
    formatSummary: ({ name, isLoginDenied }) =>
      isLoginDenied
        ? `The login to ${name} was denied, but Ansible may have other credentials.`
        : `Cannot determine how Ansible connects to ${name}.`,
    formatMessage: ({ name, reason, isLoginDenied }) =>
      `${isLoginDenied ? `The login to ${name} was denied with the known settings` : `No connection to ${name} was attempted`}: ${reason}.`,
  }),
  'ansible-key-file-missing': defineFinding<{ keyFile: Sourced<string> }>({
    layer: 'auth',
    severity: 'warning',
    formatSummary: ({ keyFile }) => `The key file ${keyFile.value} does not exist.`,
    formatMessage: ({ keyFile }) =>
      `The key file ${formatSetting(keyFile)} does not exist. ssh skips it, and offers only the keys of the agent and ssh_config.`,
    createFix: () =>
      createManualFix(
        'Correct ansible_ssh_private_key_file. A relative path starts at the directory in which Ansible runs.',
      ),
  }),
  'ansible-python-missing': defineFinding<{ interpreter?: Sourced<string> }>({
    layer: 'shell',
    severity: 'error',
    formatSummary: ({ interpreter }) =>
      interpreter
        ? `The Python interpreter ${interpreter.value} does not exist on the host.`
        : 'Ansible finds no Python on the host.',
    formatMessage: ({ interpreter }) =>
      `SSH works, but ${interpreter ? `the interpreter ${formatSetting(interpreter)} does not exist` : 'none of the interpreters that Ansible discovers is installed'}. Every module except raw and script fails.`,
    createFix: () =>
      createManualFix('Install python3, in user data or a raw task, or set ansible_python_interpreter to its path.'),
  }),
  'ansible-python-too-old': defineFinding<{ path: string; version: string; minVersion: string; coreVersion?: string }>({
    layer: 'shell',
    severity: 'error',
    getSeverity: ({ coreVersion }) => (coreVersion ? 'error' : 'warning'),
    formatSummary: ({ version, coreVersion }) =>
      `Python ${version} on the host is too old for ansible-core ${coreVersion ?? '2.20 and later'}.`,
    formatMessage: ({ path, version, minVersion, coreVersion }) =>
      `Ansible uses ${path}, which is Python ${version}. ${
        coreVersion
          ? `ansible-core ${coreVersion} requires ${minVersion} or later, so every module except raw and script fails.`
          : `ansible-core 2.20 requires ${minVersion} or later; the installed version was not found on PATH.`
      }`,
    createFix: ({ minVersion }) =>
      createManualFix(
        `Install Python ${minVersion} or later and set ansible_python_interpreter to its path, or use an older ansible-core.`,
      ),
  }),
  'ansible-become-fails': defineFinding<BecomeArgs>({
    layer: 'shell',
    severity: 'error',
    formatSummary: (args) => `become fails: ${BECOME_FAILURES[args.result](args).reason}.`,
    formatMessage: (args) =>
      `SSH works, but become is enabled (from ${args.origin}) and ${BECOME_FAILURES[args.result](args).reason}.${args.output ? ` sudo reported "${args.output}".` : ''}`,
    createFix: (args) => createManualFix(BECOME_FAILURES[args.result](args).fix),
  }),
  'ansible-tmp-unusable': defineFinding<{ directory: Sourced<string>; reason: string; usesPipelining: boolean }>({
    layer: 'shell',
    severity: 'error',
    getSeverity: ({ usesPipelining }) => (usesPipelining ? 'warning' : 'error'),
    formatSummary: ({ reason }) => `Ansible cannot create its temporary directory: ${reason}.`,
    formatMessage: ({ directory, reason, usesPipelining }) =>
      `Ansible uploads files to ${formatSetting(directory)}, but ${reason}. ${usesPipelining ? 'With pipelining, only tasks that transfer a file, such as copy and template, fail.' : 'Every module except raw fails.'}`,
    createFix: () => createManualFix('Set ansible_remote_tmp to a writable directory that has free space.'),
  }),
  'ansible-setfacl-missing': defineFinding<{ becomeUser: string }>({
    layer: 'shell',
    severity: 'warning',
    formatSummary: ({ becomeUser }) => `Ansible needs setfacl to become ${becomeUser}, and the host has none.`,
    formatMessage: ({ becomeUser }) =>
      `Ansible uses setfacl to let ${becomeUser} read the files that it uploads. Without it, tasks fail with "Failed to set permissions on the temporary files", unless common_remote_group or allow_world_readable_tmpfiles is set.`,
    createFix: () => createManualFix('Install the acl package on the host, or set ansible_pipelining to true.'),
  }),
  'ansible-not-checked': defineFinding<{ requirement: string; reason: string }>({
    layer: 'shell',
    severity: 'undecided',
    formatSummary: ({ requirement }) => `SSH works, but ${requirement} could not be checked.`,
    formatMessage: ({ requirement, reason }) => `Cannot check ${requirement}, which Ansible needs: ${reason}.`,
  }),
  'ansible-requirement-assumed': defineAssumption<{ assumption: string }>({
    layer: 'shell',
    formatMessage: ({ assumption }) => assumption,
  }),
});

function createUncheckedFinding(requirement: string, reason: string = 'the host reported no result'): RawFinding {
  return findings.create('ansible-not-checked', { requirement, reason });
}

function checkPython({ core, interpreter }: AnsibleRequirements, { python }: AnsibleInspection): RawFinding[] {
  if (python === null) return [findings.create('ansible-python-missing', { interpreter })];
  if (!python?.version) {
    const reason = python
      ? `${python.path} -V printed no version`
      : interpreter && `${formatSetting(interpreter)} was not run`;
    return [createUncheckedFinding('Python', reason)];
  }
  const { path, version } = python;
  const minVersion = core ? core.minPythonVersion : CURRENT_MIN_PYTHON_VERSION;
  if (minVersion && version.localeCompare(minVersion, 'en', { numeric: true }) < 0)
    return [findings.create('ansible-python-too-old', { path, version, minVersion, coreVersion: core?.version })];
  const assumption = `ansible-core was not found on PATH, and is assumed to support Python ${version}.`;
  return core ? [] : [findings.create('ansible-requirement-assumed', { assumption })];
}

function checkBecome({ become }: AnsibleRequirements, inspection: AnsibleInspection, loginUser: string): RawFinding[] {
  if (!become) return [];
  if (!inspection.become) {
    const reason = become.method === 'sudo' ? undefined : `its method is ${become.method}, and only sudo is checked`;
    return [createUncheckedFinding('become', reason)];
  }
  const { result, output } = inspection.become;
  if (result === 'allowed') return [];
  if (result === 'password' && become.hasPassword) {
    const assumption = 'The become password was not sent, and sudo is assumed to accept it.';
    return [findings.create('ansible-requirement-assumed', { assumption })];
  }
  const args = { result, loginUser, becomeUser: become.user, origin: formatOrigin(become.origin) };
  return [findings.create('ansible-become-fails', { ...args, output: collapseWhitespace(output) })];
}

/** root changes the owner of the files instead, and pipelining uploads no module. */
function checkSetfacl(
  { become, usesPipelining }: AnsibleRequirements,
  { hasSetfacl }: AnsibleInspection,
  loginUser: string,
): RawFinding[] {
  if (!become || hasSetfacl !== false || usesPipelining || loginUser === 'root') return [];
  return [findings.create('ansible-setfacl-missing', { becomeUser: become.user })];
}

function checkTemporaryDirectory(
  requirements: AnsibleRequirements,
  inspection: AnsibleInspection,
  loginUser: string,
): RawFinding[] {
  const { usesPipelining } = requirements;
  const directory = getTemporaryDirectory(requirements, loginUser);
  if (!inspection.temporaryDirectory)
    return [createUncheckedFinding('the temporary directory', `no result for ${formatSetting(directory)}`)];
  const { result, path } = inspection.temporaryDirectory;
  if (result === 'writable') return [];
  const reason = result === 'full' ? `the file system of ${path} is full` : `${path} is not a writable directory`;
  return [findings.create('ansible-tmp-unusable', { directory, reason, usesPipelining })];
}

function describeInspection({ python, become, temporaryDirectory }: AnsibleInspection): string {
  const labels = [
    python?.version && `Python ${python.version}`,
    become?.result === 'allowed' && 'become works',
    temporaryDirectory?.result === 'writable' && 'remote_tmp is writable',
  ];
  return labels.filter(Boolean).join(', ');
}

function evaluateRequirements({ requirements, inspection }: InventoryHost, { probe }: Target): RuleResult {
  if (classifySymptom(probe) !== 'connected') {
    const status = probe?.finished === false ? 'pending' : 'skipped';
    const summary = status === 'pending' ? 'waiting' : probe ? 'not reached' : 'not tried';
    return { findings: [], steps: [{ ...STEP, status, summary }] };
  }
  const loginUser = findDecisiveAttempt(probe)?.login?.user ?? 'the login user';
  const reason = isMissing(requirements) ? formatMissingReason(requirements) : 'the sh command printed no result';
  const rawFindings =
    requirements && !isMissing(requirements) && inspection && Object.keys(inspection).length > 0
      ? [
          ...checkTemporaryDirectory(requirements, inspection, loginUser),
          ...checkBecome(requirements, inspection, loginUser),
          ...checkSetfacl(requirements, inspection, loginUser),
          ...checkPython(requirements, inspection),
        ]
      : [createUncheckedFinding('Python and remote_tmp', reason)];
  const status = getStepStatus(rawFindings) ?? 'pass';
  const summary = status === 'fail' ? 'cannot run modules' : describeInspection(inspection ?? {}) || 'not checked';
  return { findings: rawFindings, steps: [{ ...STEP, status, summary }] };
}

function createBlockerFinding(name: string, blocker: NonNullable<InventoryHost['blocker']>): RawFinding {
  return 'connection' in blocker
    ? findings.create('ansible-connection-not-ssh', { name, ...blocker })
    : findings.create('ansible-setting-unknown', { name, ...blocker });
}

/** Evaluates an inventory host's settings, and what Ansible needs after the login. */
export const ansibleRule = defineRule({
  scope: 'target',
  modes: ['live'],
  findings: [findings],
  evaluate({ target }): RuleResult {
    const { inventoryHost } = target;
    if (!inventoryHost) return { findings: [], steps: [] };
    const { name, blocker, keyFile, unreadFiles } = inventoryHost;
    if (blocker) {
      return {
        findings: [createBlockerFinding(name, blocker)],
        steps: [{ ...STEP, layer: 'local', status: 'unknown', summary: 'no connection was attempted' }],
      };
    }
    const result = evaluateRequirements(inventoryHost, target);
    if (keyFile?.isMissing) result.findings.push(findings.create('ansible-key-file-missing', { keyFile }));
    for (const reason of unreadFiles) {
      const assumption = `A variable file is assumed to set no connection variable: ${reason}.`;
      result.findings.push(findings.create('ansible-requirement-assumed', { assumption }));
    }
    return result;
  },
  postprocess(rawFindings, { target: { runBy, inventoryHost, probe } }): RawFinding[] {
    if (!runBy) return rawFindings;
    const relevantFindings = rawFindings
      .filter(({ code }) => !REPLACED_CODES.has(code))
      // The probe found a working key that Ansible never offers.
      .map(
        (rawFinding): RawFinding =>
          rawFinding.code === 'key-needs-naming' ? { ...rawFinding, severity: 'error' } : rawFinding,
      );
    if (!inventoryHost) return relevantFindings;
    const { name, blocker, unreadCredential: reason } = inventoryHost;
    if (blocker) return [createBlockerFinding(name, blocker)];
    if (!reason || classifySymptom(probe) !== 'auth') return relevantFindings;
    return [
      findings.create('ansible-setting-unknown', { name, reason, isLoginDenied: true }),
      ...relevantFindings.map(
        (rawFinding): RawFinding =>
          rawFinding.layer === 'auth' && rawFinding.severity === 'error'
            ? { ...rawFinding, severity: 'warning' }
            : rawFinding,
      ),
    ];
  },
});
