/** A file of a root module that a wrapper, such as Terragrunt, assembles from several directories. */
export interface OverlayFile {
  /** The name of the file in source locations. */
  file: string;
  read(): Uint8Array;
}

/** The working directory in which a wrapper runs Terraform. */
export interface RootOverlay {
  /** By name in the working directory. */
  files: Map<string, OverlayFile>;
  /** Converts a `path` relative to the working directory to a real one, relative to the base of source locations. */
  locateDirectory(path: string): string;
  /** The directory in which `terraform init` has run, if it has. */
  initDir: string;
  /** The command that installs the modules. */
  initCommand: string;
}
