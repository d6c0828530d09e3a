import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import type { VariableFlag } from '../../model/preflight.ts';
import { InputError } from '../../util/input-error.ts';

/** Distributes `--var` and `--var-file` to several configurations, and detects a flag that applies to none. */
export class SharedVariables {
  private readonly flags: VariableFlag[];
  /** The indexes of the configurations to which each flag does not apply. */
  private readonly skippedIndexes = new Map<VariableFlag, Set<number>>();

  constructor(flags: VariableFlag[]) {
    this.flags = flags;
  }

  /**
   * Lists the flags for the configuration at `index`, in `directory`. A variables file is read from the working
   * directory if it exists there, and otherwise from each configuration that has it.
   */
  selectFlags(index: number, directory: string): VariableFlag[] {
    return this.flags.flatMap((flag): VariableFlag[] => {
      const markSkipped = (): void => void this.skippedIndexes.getOrInsert(flag, new Set()).add(index);
      if (flag.kind === 'var') return [{ ...flag, onUndeclared: markSkipped }];
      if (existsSync(flag.text) || existsSync(resolve(directory, flag.text))) return [flag];
      markSkipped();
      return [];
    });
  }

  /** Throws an `InputError` for a flag that all `configurationCount` configurations skipped, which is probably a typo. */
  checkUsage(configurationCount: number): void {
    for (const [{ kind, text }, indexes] of this.skippedIndexes) {
      if (indexes.size < configurationCount) continue;
      throw kind === 'var'
        ? new InputError('bad-usage', `--var sets "${text.split('=')[0]}", but no configuration declares it.`)
        : new InputError('unreadable-file', `--var-file ${text} is not in the working directory or any configuration.`);
    }
  }
}
