import { type AssumedRole, type AwsWriter, importWriter } from '../../sources/aws/index.ts';
import type { Environment } from '../../util/environment.ts';
import { InputError } from '../../util/input-error.ts';
import type { Prompter } from '../../util/prompt.ts';
import { escapeUnprintable } from '../../util/text.ts';

const DEFAULT_RETRY_DELAY_MS = 200;

export interface WriterOptions {
  /** The source of the AWS settings and of the journal's location. */
  env: Environment;
  ask?: Prompter;
  roles?: AssumedRole[];
  /** The first delay between the attempts of a call, and between polls. */
  retryDelayMs?: number;
}

export interface WriterScope {
  region?: string;
  profile?: string;
  /** If set, credentials of any other account are refused. */
  account?: string;
}

/** Opens one `AwsWriter` for each region and profile. */
export class WriterPool {
  readonly retryDelayMs: number;
  private readonly options: WriterOptions;
  private readonly writers = new Map<string, AwsWriter>();

  constructor(options: WriterOptions) {
    this.options = options;
    this.retryDelayMs = options.retryDelayMs ?? DEFAULT_RETRY_DELAY_MS;
  }

  async getWriter({ region, profile, account }: WriterScope): Promise<AwsWriter> {
    const { env, ask, roles } = this.options;
    const key = JSON.stringify([region, profile]);
    const writer =
      this.writers.get(key) ??
      (await (
        await importWriter()
      ).AwsWriter.open({ env, ask, roles, region, profile, retryDelayMs: this.retryDelayMs }));
    this.writers.set(key, writer);
    // In another account the resource would not be found, and would count as removed.
    const actualAccount = account && (await writer.getAccountId());
    if (actualAccount === account) return writer;
    const message = `The change belongs to account ${account}, but the credentials belong to ${actualAccount}: pass --profile with a profile for ${account}.`;
    throw new InputError('wrong-account', escapeUnprintable(message));
  }

  /** Closes the connections. A later `getWriter` opens new ones. */
  closeWriters(): void {
    for (const writer of this.writers.values()) writer.close();
    this.writers.clear();
  }
}
