/** An invalid argument or input file. `message` is one sentence for the user, and the CLI exits with code 2. */
export class InputError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** A rejection handler that converts an `InputError` to `undefined` and rethrows any other `error`. */
export function ignoreInputError(error: unknown): undefined {
  if (error instanceof InputError) return undefined;
  throw error;
}
