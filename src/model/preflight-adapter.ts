import type { ConfigurationRequest, PreflightCollection, PreflightRequest } from './preflight.ts';

/** Connects one provisioning tool's source to `preflight`. Its module loads on every run, so it imports lazily. */
export interface PreflightAdapter {
  /** Checks whether `path`, as the user gave it, is a configuration of this tool, without parsing it. */
  detect(path: string): boolean;
  /**
   * Lists this tool's configurations in `directory`, whose files are named `fileNames`. Each result is a valid
   * `request.path` for `collect`: `directory` itself, or a file joined to it. It may read a file whose name is
   * ambiguous, and never throws. If two adapters list `directory` and `detect` it, only the first one is used.
   */
  listConfigurations(directory: string, fileNames: string[]): string[];
  /**
   * Lists the absolute paths of the local directories that the configuration `request.path` uses as modules or includes.
   * A search does not check those on their own. If this throws, the configuration is assumed to use none.
   */
  listModuleDirectories?(request: ConfigurationRequest): Promise<string[]>;
  /** Source locations are relative to `request.path` if that is a directory, and otherwise to `getBaseDirectory`. */
  collect(request: PreflightRequest): Promise<PreflightCollection>;
  /** Returns the directory that source locations are relative to if `request.path` is a file. Default: its parent. */
  getBaseDirectory?(request: ConfigurationRequest): string;
}
