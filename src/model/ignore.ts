import type { SourceLocation } from './network.ts';

/** A `sshwhy:ignore` comment. It applies to the findings in its file from `firstLine` to `lastLine`. */
export interface IgnoreComment {
  codes: string[];
  location: SourceLocation;
  firstLine: number;
  lastLine: number;
  /** The module-relative address of the top-level block that contains or follows the comment. */
  block?: string;
}

/** Checks whether one of `comments` applies to the finding with `code` at `location`. */
export function isIgnoredByComment(
  { code, location }: { code: string; location?: SourceLocation },
  comments: readonly IgnoreComment[],
): boolean {
  return comments.some(
    (comment) =>
      comment.location.file === location?.file &&
      comment.firstLine <= location.line &&
      location.line <= comment.lastLine &&
      comment.codes.includes(code),
  );
}
