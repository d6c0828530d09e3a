import { basename, dirname, relative, resolve, sep } from 'node:path';
import { createLocatedText, type LocatedText, UNKNOWN_PLACEHOLDER } from '../../../model/located-text.ts';
import { getCollectionItems, Unknown } from '../../../parsers/hcl/values/value.ts';
import { MAX_SCRIPT_LENGTH } from '../../../parsers/shell/index.ts';
import { type LocalProcess, listLocalProcesses } from '../../../parsers/shell/provisioning/local-ssh/processes.ts';
import { stripByteOrderMark } from '../../../util/decode.ts';
import type { Environment } from '../../../util/environment.ts';
import { type DirectoryOverlay, resolveOverlayPath } from '../../../util/overlay.ts';
import { tryReadTextFile } from '../../../util/read-file.ts';
import { resolveHomeDirectory } from '../../ssh/index.ts';
import { LOCAL_FILE_TYPES } from '../aws/key-pairs.ts';
import { type BlockView, type Configuration, listResourcesByTypes, type ResourceInstance } from '../configuration.ts';
import { type ConnectionSettings, listProvisionerConnections } from '../connection-settings.ts';
import { PlaceholderTable } from './placeholders.ts';

/** Exceeds the number of processes in one step, so that a line number and a process index combine into one number. */
const ORDER_PER_LINE = 10_000;

type LocalStep = Pick<ConnectionSettings, 'resource' | 'provisioner' | 'when' | 'onFailure'>;

/** A point in the apply. `order` increases with time among the provisioners of one resource. */
export interface ApplyPosition extends Pick<LocalStep, 'resource' | 'when'> {
  order: number;
}

export type StepProcess = LocalProcess & LocalStep & ApplyPosition;

/** A file that the apply writes. `resource` is its `local_file`, and `writer` the last command that writes it. */
export interface GeneratedFile extends LocatedText {
  resource?: ResourceInstance;
  writer?: StepProcess;
}

/** Returns the position at which the provisioner of `step` starts. */
export function getStartPosition({ resource, when, provisioner }: LocalStep): ApplyPosition {
  return { resource, when, order: provisioner.location.line * ORDER_PER_LINE };
}

/** The processes that the `local-exec` provisioners and `external` data sources start, and the files that they see. */
export class Workspace {
  readonly placeholders = new PlaceholderTable();
  readonly processes: StepProcess[] = [];
  readonly configuration: Configuration;
  readonly env: Environment;
  readonly homeDirectory: string;
  readonly overlay: DirectoryOverlay;
  private readonly rootDirectory: string;
  private readonly fileResources = new Map<string, ResourceInstance>();
  private readonly writers = new Map<string, StepProcess[]>();
  private readonly diskFiles = new Map<string, LocatedText | undefined>();
  private readonly resourceTexts = new Map<ResourceInstance, LocatedText>();

  constructor(configuration: Configuration, rootDirectory: string, env: Environment) {
    this.configuration = configuration;
    this.env = env;
    this.rootDirectory = resolve(rootDirectory);
    this.overlay = { rootDir: this.rootDirectory, lowerDir: configuration.overlay?.lowerDir };
    this.homeDirectory = resolveHomeDirectory(env).path;
    for (const resource of listResourcesByTypes(configuration, LOCAL_FILE_TYPES))
      this.fileResources.set(resolve(rootDirectory, this.placeholders.encodeValue(resource.get('filename'))), resource);
    for (const settings of listProvisionerConnections(configuration, 'local-exec')) this.addStep(settings);
    for (const resource of configuration.listResources('data.external'))
      this.addStep({ resource, provisioner: resource, when: 'create', onFailure: 'fail' });
  }

  private listArgumentItems(block: BlockView, argument: string): LocatedText[] | undefined {
    return getCollectionItems(block.get(argument))
      ?.map((value, index) => this.placeholders.encodeArgument(block, argument, value, index))
      .filter(({ text }) => text !== '');
  }

  private buildArgv({ resource, provisioner: block }: LocalStep): LocatedText[] {
    if (resource === block) return this.listArgumentItems(block, 'program') ?? [];
    const defaultInterpreter = ['/bin/sh', '-c'].map((text) => ({ text, locateLine: () => block.location }));
    const interpreter = this.listArgumentItems(block, 'interpreter') ?? [];
    const command = this.placeholders.encodeArgument(block, 'command', block.get('command'));
    return [...(interpreter.length > 0 ? interpreter : defaultInterpreter), command];
  }

  private addStep(step: LocalStep): void {
    const { resource, provisioner, when, onFailure } = step;
    const { placeholders } = this;
    const start = getStartPosition(step);
    const processes = listLocalProcesses({
      argv: this.buildArgv(step),
      location: provisioner.location,
      environment: placeholders.encodeMap(provisioner.get('environment')),
      query: placeholders.encodeMap(provisioner.get('query')),
      cwd: resolve(this.rootDirectory, placeholders.encodeValue(provisioner.get('working_dir'))),
      readFile: (path) => this.readFile(path, start),
    });
    for (const [index, localProcess] of processes.entries()) {
      const stepProcess = { ...localProcess, resource, provisioner, when, onFailure, order: start.order + index + 1 };
      const { output, cwd } = localProcess;
      this.processes.push(stepProcess);
      if (output) this.writers.getOrInsert(this.resolvePath(cwd, output.path), []).push(stepProcess);
    }
  }

  /** Checks whether `earlier` definitely precedes `later`. */
  precedes(earlier: ApplyPosition, later: ApplyPosition): boolean {
    if (earlier.when !== later.when) return earlier.when === 'create';
    if (earlier.resource.address === later.resource.address) return earlier.order < later.order;
    return this.configuration.dependsOn(later.resource, earlier.resource);
  }

  resolvePath(cwd: string, path: string): string {
    return resolve(
      cwd,
      path.replace(/^~(?=\/|$)/, () => this.homeDirectory),
    );
  }

  /** Formats the absolute `path` as source locations do. */
  formatPath(path: string): string {
    const relativePath = relative(this.rootDirectory, path).replaceAll(sep, '/');
    return path.startsWith(this.homeDirectory + sep) && relativePath.startsWith('..')
      ? `~${path.slice(this.homeDirectory.length)}`
      : relativePath;
  }

  listGeneratedPaths(): string[] {
    return [...this.fileResources.keys(), ...this.writers.keys()];
  }

  /** Lists the entries that the apply creates in `directory`. */
  listGeneratedEntries(directory: string): string[] {
    return this.listGeneratedPaths()
      .filter((path) => path.startsWith(directory + sep))
      .map((path) => (dirname(path) === directory ? basename(path) : (relative(directory, path).split(sep)[0] ?? '')));
  }

  private readResourceText(resource: ResourceInstance): LocatedText {
    return this.resourceTexts.getOrInsertComputed(resource, () => {
      const argument = ['content', 'sensitive_content'].find((name) => resource.get(name) !== null);
      if (argument) return this.placeholders.encodeArgument(resource, argument, resource.get(argument));
      const source = resource.get('source');
      const sourceText = typeof source === 'string' && this.readDiskFile(resolve(this.rootDirectory, source));
      const text = this.placeholders.encodeValue(new Unknown(`the content of ${resource.address} is not evaluated`));
      return sourceText || { text, locateLine: () => resource.location };
    });
  }

  private readDiskFile(requestedPath: string): LocatedText | undefined {
    return this.diskFiles.getOrInsertComputed(requestedPath, () => {
      const path = resolveOverlayPath(this.overlay, requestedPath);
      const text = path.includes(UNKNOWN_PLACEHOLDER) ? undefined : tryReadTextFile(path, MAX_SCRIPT_LENGTH);
      return text === undefined ? undefined : createLocatedText(stripByteOrderMark(text), this.formatPath(path));
    });
  }

  /** Returns the file at the absolute `path` as `reader` finds it, if the apply writes it. */
  findGeneratedFile(path: string, reader: ApplyPosition): GeneratedFile | undefined {
    const declaredResource = this.fileResources.get(path);
    // A file that refers to the reader's resource is created only after the reader has finished.
    const isLate =
      declaredResource && reader.when === 'create' && this.configuration.dependsOn(declaredResource, reader.resource);
    const resource = isLate ? undefined : declaredResource;
    const isOwn = (writer: StepProcess): boolean => writer.resource.address === reader.resource.address;
    const allWriters = this.writers.get(path) ?? [];
    const earlierWriters = allWriters.filter((writer) => this.precedes(writer, reader));
    const writers = earlierWriters.length > 0 ? earlierWriters : allWriters.filter((writer) => !isOwn(writer));
    let file: GeneratedFile | undefined = resource && { ...this.readResourceText(resource), resource };
    for (const writer of writers.toSorted((left, right) => Number(isOwn(left)) - Number(isOwn(right)))) {
      const prefix = writer.output?.isAppend ? ((file ?? this.readDiskFile(path))?.text ?? '') : '';
      file = { text: prefix + writer.output?.text, locateLine: () => writer.location, resource, writer };
    }
    return file;
  }

  readFile(path: string, reader: ApplyPosition): GeneratedFile | undefined {
    return this.findGeneratedFile(path, reader) ?? this.readDiskFile(path);
  }

  /** Reads the ssh_config at `path`. The user's own is ignored, because the apply may run on another machine. */
  readSshConfig(path: string | undefined, reader: StepProcess): string | undefined {
    if (path !== undefined) return this.readFile(this.resolvePath(reader.cwd, path), reader)?.text;
    return this.findGeneratedFile(this.resolvePath(reader.cwd, '~/.ssh/config'), reader)?.text ?? '';
  }
}
