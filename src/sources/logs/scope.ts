import type { LoggedFailure, WaitingConnection } from '../../model/log.ts';
import { AnsibleReader } from './ansible.ts';
import { hasErrorKeyword } from './error-keywords.ts';
import {
  copyWithoutSlices,
  FailureCollector,
  type LogReader,
  type NestedOutput,
  type WrapperReader,
} from './failure-collector.ts';
import { PackerReader } from './packer.ts';
import { SshReader } from './ssh.ts';
import { TerraformReader } from './terraform.ts';
import { TerragruntReader } from './terragrunt.ts';

/** Terragrunt, local-exec, Packer and Ansible need a depth of three. */
const MAX_DEPTH = 5;
/** More units and concurrent commands than a large stack has. The output of any further ones is an unrecognized error. */
const MAX_OPEN_SCOPES = 2000;

/**
 * Reads one stream of output with a reader for each tool. A tool that runs another removes its own prefix and passes
 * the rest to a nested scope, so tools can nest in any order, and interleaved streams share no state.
 */
export class LogScope {
  readonly collector = new FailureCollector();
  /** Whether any line was the output of a known tool. */
  isRecognized = false;
  private readonly children = new Map<string, { scope: LogScope; overrides?: Partial<LoggedFailure> }>();
  private readonly wrappers: WrapperReader[];
  private readonly readers: LogReader[];
  private readonly depth: number;
  /** Shared by all scopes of a log. */
  private readonly counter: { openScopeCount: number };

  constructor(depth: number = 0, counter: LogScope['counter'] = { openScopeCount: 0 }) {
    const { collector } = this;
    this.depth = depth;
    this.counter = counter;
    const nested: NestedOutput = {
      readLine: (...args) => this.readNestedLine(...args),
      discard: (key) => void this.closeChild(key),
      reportFailures: (key) => this.mergeChild(key),
    };
    const terraformReader = new TerraformReader(collector, nested);
    const packerReader = new PackerReader(collector, nested);
    this.wrappers = [new TerragruntReader(nested), terraformReader, packerReader];
    this.readers = [terraformReader, packerReader, new AnsibleReader(collector), new SshReader(collector)];
  }

  readLine(text: string, line: number): void {
    if (
      this.findOutermostWrapper(text)?.readLine(text, line) ||
      this.readers.some((reader) => reader.readLine(text, line))
    )
      this.isRecognized = true;
    else if (!this.collector.hasOtherError && hasErrorKeyword(text)) this.collector.recordOtherError(line);
  }

  private findOutermostWrapper(text: string): WrapperReader | undefined {
    let outermostWrapper: WrapperReader | undefined;
    let lowestIndex = text.length;
    for (const wrapper of this.wrappers) {
      const index = wrapper.findPrefixIndex(text);
      if (index < 0 || index >= lowestIndex) continue;
      outermostWrapper = wrapper;
      lowestIndex = index;
    }
    return outermostWrapper;
  }

  private readNestedLine(key: string, text: string, line: number, overrides?: Partial<LoggedFailure>): void {
    if (!this.children.has(key) && this.depth < MAX_DEPTH && this.counter.openScopeCount < MAX_OPEN_SCOPES) {
      this.counter.openScopeCount += 1;
      this.children.set(copyWithoutSlices(key), { scope: new LogScope(this.depth + 1, this.counter), overrides });
    }
    const child = this.children.get(key);
    if (child) child.scope.readLine(text, line);
    else this.collector.recordOtherError(line);
  }

  private closeChild(key: string): FailureCollector | undefined {
    const scope = this.children.get(key)?.scope;
    if (!scope) return undefined;
    this.children.delete(key);
    this.counter.openScopeCount -= 1;
    scope.finish();
    return scope.collector;
  }

  private mergeChild(key: string): boolean {
    const overrides = this.children.get(key)?.overrides;
    const collector = this.closeChild(key);
    return collector !== undefined && this.collector.merge(copyWithoutSlices(key), collector, overrides);
  }

  listWaitingConnections(): WaitingConnection[] {
    return [...this.readers, ...this.children.values().map(({ scope }) => scope)].flatMap(
      (reader) => reader.listWaitingConnections?.() ?? [],
    );
  }

  finish(): void {
    for (const reader of this.readers) reader.finish();
    for (const key of [...this.children.keys()]) this.mergeChild(key);
  }
}
