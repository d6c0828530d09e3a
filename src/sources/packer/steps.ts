import { statSync } from 'node:fs';
import { posix } from 'node:path';
import type { BuilderIssue } from '../../model/builder.ts';
import { type LocatedText, UNKNOWN_PLACEHOLDER } from '../../model/located-text.ts';
import type { Network } from '../../model/network.ts';
import type { ScriptEvidence, ScriptIssue } from '../../model/scripts.ts';
import { getCollectionItems, Unknown, type Value } from '../../parsers/hcl/values/value.ts';
import { loadShellParser } from '../../parsers/shell/index.ts';
import { analyzeProvisioning } from '../../parsers/shell/provisioning/index.ts';
import { deriveHostFacts, type ProvisionedHost } from '../../parsers/shell/provisioning/provisioned-host.ts';
import { getHomeDirectory } from '../../parsers/shell/provisioning/remote-files.ts';
import type { FileUpload, RemoteStep } from '../../parsers/shell/provisioning/steps.ts';
import {
  type BlockView,
  type Configuration,
  getArgumentText,
  importProvisionerReaders,
  isArgumentSet,
  toBooleanFact,
  toLiteralString,
} from '../terraform/index.ts';
import { getArgumentLocation, listItems, type PackerBuild } from './builds.ts';
import { hasSetting, isEnabled } from './launch.ts';
import { GO_TEMPLATE_ACTION } from './legacy.ts';
import { findLocalPath, isOutsideTemplate } from './local-paths.ts';

const DEFAULT_INLINE_SHEBANG = '/bin/sh -e';
const LOCAL_PROVISIONERS = ['shell-local', 'breakpoint', 'comment'];
/** Matches an `execute_command` that passes the script to a shell as a file, which bypasses its shebang. */
const INTERPRETER_CALL = /\b(bash|dash|sh)((?:\s+-(?![a-z]*c)[a-z]+| pipefail)*)\s+['"]?\{\{\s*\.Path\s*\}\}/;
/** Matches variables that are assigned directly before `sudo`, and captures its options. */
const VARIABLES_BEFORE_SUDO = /\.Vars\s*\}\}\s*sudo\b([^{]*)/;
const CHANGES_USER = /\b(sudo|su|doas|runuser)\b/;

interface ScriptRequest {
  builds: PackerBuild[];
  network: Network;
  configuration: Configuration;
  dir: string;
  issues: BuilderIssue[];
}

type Readers = Awaited<ReturnType<typeof importProvisionerReaders>>;

/** Replaces the Go template actions that Packer renders in inline commands. */
function maskTemplateActions({ text, locateLine, interpolations }: LocatedText): LocatedText {
  return text.includes('{{')
    ? { text: text.replace(GO_TEMPLATE_ACTION, UNKNOWN_PLACEHOLDER), locateLine }
    : { text, locateLine, interpolations: interpolations?.filter(({ missingFact }) => missingFact) };
}

/** Converts the provisioners of one build into tool-neutral steps. */
class StepConverter {
  private readonly build: PackerBuild;
  private readonly request: ScriptRequest;
  private readonly readers: Readers;
  private readonly user?: string;
  /** An earlier provisioner may have created local files. */
  private mayHaveNewFiles = false;

  constructor(build: PackerBuild, request: ScriptRequest, readers: Readers) {
    this.build = build;
    this.request = request;
    this.readers = readers;
    this.user = toLiteralString(build.source.get('ssh_username'));
  }

  /** Creates a step that runs unknown commands. */
  private createStep(provisioner: BlockView): RemoteStep {
    return {
      action: { kind: 'inline' },
      location: provisioner.location,
      targetId: this.build.address,
      user: this.user,
      when: 'create',
      continuesOnFailure:
        hasSetting(provisioner, 'expect_disconnect') && String(provisioner.get('expect_disconnect')) !== 'false',
      isDelayed: hasSetting(provisioner, 'pause_before') || hasSetting(this.build.source, 'pause_before_connecting'),
      execution: {
        allocatesTerminal: isEnabled(this.build.source, 'ssh_pty'),
        convertsLineEndings: !isEnabled(provisioner, 'binary'),
      },
      issues: [],
      getAlphabet: () => undefined,
    };
  }

  /** Finds the local file `path`, the value of `argument`. Appends to `issues` if it is missing. */
  private findFile(provisioner: BlockView, argument: string, path: Value, issues: ScriptIssue[]): string | undefined {
    if (typeof path !== 'string' || path.includes('{{')) return undefined;
    const localPath = findLocalPath(this.request.dir, path);
    if (localPath || this.mayHaveNewFiles || isEnabled(provisioner, 'generated')) return localPath;
    const isOutsideConfiguration = isOutsideTemplate(path);
    const location = getArgumentLocation(provisioner, argument);
    const isFatal = !isOutsideConfiguration;
    issues.push(
      path.includes('\n')
        ? { code: 'script-text-as-path', argument, location, isFatal: true }
        : {
            code: 'script-source-missing',
            argument,
            path: posix.normalize(path),
            isOutsideConfiguration,
            location,
            isFatal,
          },
    );
    return undefined;
  }

  /** Records what the `execute_command` of `provisioner`, `command`, omits from the default. */
  private checkExecuteCommand(provisioner: BlockView, command: string): void {
    const { issues } = this.request;
    const origin = { resource: this.build.address, location: getArgumentLocation(provisioner, 'execute_command') };
    const hasFixedPath = ['remote_path', 'remote_file', 'remote_folder'].some((name) => hasSetting(provisioner, name));
    if (!/\.Path\b/.test(command) && !hasFixedPath) issues.push({ code: 'builder-script-not-run', ...origin });
    const setting = ['environment_vars', 'env'].find((name) => hasSetting(provisioner, name));
    const sudoOptions = VARIABLES_BEFORE_SUDO.exec(command)?.[1];
    const isResetBySudo = sudoOptions !== undefined && !/\s(-[A-Za-z]*E|--preserve-env)/.test(sudoOptions);
    const referenceCount = command.match(/\.(Vars|EnvVarFile)\b/g)?.length ?? 0;
    if (setting && referenceCount === (isResetBySudo ? 1 : 0))
      issues.push({ code: 'builder-environment-dropped', setting, isResetBySudo, ...origin });
  }

  /** Converts the upload of a `shell` provisioner's script, if its destination is not the default. */
  private convertScriptUpload(provisioner: BlockView): RemoteStep[] {
    const argument = hasSetting(provisioner, 'remote_path') ? 'remote_path' : 'remote_folder';
    const value = toLiteralString(provisioner.get(argument));
    if (!value?.startsWith('/') || value.includes('{{')) return [];
    const path = argument === 'remote_path' ? value : posix.join(value, 'script_N.sh');
    const action: FileUpload = {
      kind: 'upload',
      destination: { path, location: getArgumentLocation(provisioner, argument) },
      delivery: 'content',
      sourceKind: 'file',
      mayBeExecutable: true,
      readFile: () => undefined,
      formatPath: () => undefined,
    };
    return [{ ...this.createStep(provisioner), action }];
  }

  private convertShell(provisioner: BlockView): RemoteStep[] {
    const base = this.createStep(provisioner);
    const commandValue = provisioner.get('execute_command');
    if (commandValue instanceof Unknown && !commandValue.parts) return [base];
    const command = getArgumentText(provisioner, 'execute_command')?.text ?? '';
    if (typeof commandValue === 'string' && commandValue) this.checkExecuteCommand(provisioner, commandValue);
    const [, interpreter, flags = ''] = INTERPRETER_CALL.exec(command) ?? [];
    const changesUser = CHANGES_USER.test(command);
    const step = { ...base, user: changesUser ? 'root' : base.user };
    const inline = provisioner.get('inline');
    if (inline !== null) {
      const shebang = provisioner.get('inline_shebang');
      const count = getCollectionItems(inline)?.length;
      const lines =
        count === undefined
          ? getArgumentText(provisioner, 'inline')
          : this.readers.joinInlineCommands(provisioner, count);
      if (!lines || shebang instanceof Unknown) return [step];
      const inlineShebang = `#!${interpreter ? `/bin/${interpreter}${flags}` : shebang || DEFAULT_INLINE_SHEBANG}`;
      // A configured shebang is written first, so one in the commands is only a comment.
      const text = shebang ? lines.text.replace(/^#!/, '# ') : lines.text;
      const action = { kind: 'inline', text: maskTemplateActions({ ...lines, text }) } as const;
      return [{ ...step, action, execution: { ...step.execution, inlineShebang, interpreter } }];
    }
    const argument = isArgumentSet(provisioner.get('script')) ? 'script' : 'scripts';
    const paths = argument === 'script' ? [provisioner.get(argument)] : listItems(provisioner.get(argument));
    return paths.map((path) => {
      const issues: ScriptIssue[] = [];
      const localPath = this.findFile(provisioner, argument, path, issues);
      const text = localPath ? this.readers.readLocalText(this.request, localPath) : undefined;
      // Packer adds no shebang to a file, so the shell that starts it, by default the login shell, runs it itself.
      const isRunByLoginShell =
        !text?.text.startsWith('#!') && (/\bbash\b/.test(command) || (!changesUser && !/\bsh\b/.test(command)));
      const execution = { ...step.execution, interpreter: interpreter ?? (isRunByLoginShell ? 'bash' : undefined) };
      return { ...step, action: { kind: 'scripts', scripts: [{ text }] }, execution, issues };
    });
  }

  private convertUpload(provisioner: BlockView, argument: string, source: Value): RemoteStep {
    const { request, readers } = this;
    const step = this.createStep(provisioner);
    const localPath = this.findFile(provisioner, argument, source, step.issues);
    const sourceKind = source === null ? 'file' : localPath ? readers.getLocalPathKind(request, localPath) : undefined;
    const configuredPath = toLiteralString(provisioner.get('destination'));
    if (!configuredPath || configuredPath.includes('{{')) return step;
    // Packer passes the path to the remote shell unquoted, and appends the file name after a trailing slash.
    const directory = configuredPath.replace(/^(~|\$HOME|\$\{HOME\})(?=\/|$)/, () => getHomeDirectory(this.user));
    const path =
      sourceKind === 'file' && localPath && directory.endsWith('/') ? directory + posix.basename(localPath) : directory;
    if (/^[~$]/.test(path)) return step;
    const action: FileUpload = {
      kind: 'upload',
      destination: { path, location: getArgumentLocation(provisioner, 'destination') },
      delivery: source === null ? 'content' : 'source',
      sourcePath: localPath && String(source),
      sourceKind,
      mayBeExecutable:
        source !== null && (!localPath || sourceKind !== 'file' || (statSync(localPath).mode & 0o111) !== 0),
      readFile: (relativePath) => {
        if (localPath) return readers.readLocalText(request, posix.join(localPath, relativePath));
        return source === null && !relativePath ? getArgumentText(provisioner, 'content') : undefined;
      },
      listFiles: (relativePath) =>
        localPath ? readers.listLocalFiles(request, posix.join(localPath, relativePath)) : [],
      formatPath: () => undefined,
    };
    return { ...step, action };
  }

  convertProvisioner(provisioner: BlockView | Unknown): RemoteStep[] {
    if (provisioner instanceof Unknown) {
      this.mayHaveNewFiles = true;
      return [this.createStep(this.build.source)];
    }
    const [type = ''] = provisioner.labels;
    if (type === 'shell') return [...this.convertScriptUpload(provisioner), ...this.convertShell(provisioner)];
    if (type === 'file' && provisioner.get('direction') !== 'download') {
      const sources = listItems(provisioner.get('sources'));
      return sources.length > 0
        ? sources.map((source) => this.convertUpload(provisioner, 'sources', source))
        : [this.convertUpload(provisioner, 'source', provisioner.get('source'))];
    }
    this.mayHaveNewFiles = true;
    if (type === 'file' || LOCAL_PROVISIONERS.includes(type)) return [];
    const { location } = provisioner;
    const component = `the ${type} provisioner`;
    this.request.issues.push({ code: 'builder-not-checked', component, resource: this.build.address, location });
    return [this.createStep(provisioner)];
  }
}

/** Finds a disconnect that a later one of `steps` must recover from, through a tunnel that is not reopened. */
function findLostTunnel({ source, address }: PackerBuild, steps: RemoteStep[]): BuilderIssue[] {
  if (source.get('ssh_interface') !== 'session_manager') return [];
  if (toBooleanFact(source.get('session_manager_reconnect_on_reboot'))) return [];
  const location = steps.find(({ continuesOnFailure }) => continuesOnFailure)?.location;
  return location && location !== steps.at(-1)?.location
    ? [{ code: 'builder-tunnel-lost', resource: address, location }]
    : [];
}

/** Analyzes the `shell` and `file` provisioners of `request.builds`. Appends to `request.issues`. */
export async function collectScriptEvidence(request: ScriptRequest): Promise<ScriptEvidence> {
  const [readers] = await Promise.all([importProvisionerReaders(), loadShellParser()]);
  const { builds, network, configuration } = request;
  const hosts = builds
    .filter(({ address }) => !network.instances.items[address]?.isWindows)
    .map((build): ProvisionedHost => {
      const converter = new StepConverter(build, request, readers);
      const steps = build.provisioners.flatMap((provisioner) => converter.convertProvisioner(provisioner));
      request.issues.push(...findLostTunnel(build, steps));
      const indexes = new Map(steps.map((step, index) => [step, index]));
      const userData = configuration.findResource(build.address)?.get('user_data') ?? null;
      return {
        ...deriveHostFacts(network, build.address),
        userDataTexts: isArgumentSet(userData) ? [toLiteralString(userData) ?? ''] : [],
        steps,
        precedes: (earlier, later) => (indexes.get(earlier) ?? 0) < (indexes.get(later) ?? 0),
      };
    });
  const evidence = analyzeProvisioning(hosts);
  // Packer keeps one connection for all provisioners, so a change to sshd or to the keys does not lock out the next.
  for (const analysis of Object.values(evidence)) delete analysis.priorChanges;
  return evidence;
}
