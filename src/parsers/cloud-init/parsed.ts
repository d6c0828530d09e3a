import type { LocatedText } from '../../model/located-text.ts';
import type { SourceLocation } from '../../model/network.ts';
import type { UserDataFormatIssue } from '../../model/user-data.ts';

/** Keys and list indexes from the root of a cloud-config, such as `['users', 1, 'name']`. */
export type CloudConfigPath = readonly (string | number)[];

export interface CloudConfig {
  /** The values as PyYAML parses them. Any string may contain a placeholder, and any value may be one. */
  data: Record<string, unknown>;
  /** Returns the location of the key or item at `path`, or of its nearest existing ancestor. */
  locate(path: CloudConfigPath): SourceLocation;
  /** Returns the string at `path`, with the location of each line. */
  getText(path: CloudConfigPath): LocatedText | undefined;
}

export interface UserScript {
  /** A boothook runs early, on every boot; a script runs in the final stage. */
  kind: 'script' | 'boothook';
  /** The path where cloud-init saves the script, which determines the execution order in the final stage. */
  path: string;
  /** The text from the `#!` line on, with CRLF converted as cloud-init does. Jinja expressions are placeholders. */
  text: LocatedText;
}

/** A part, or one of its keys, that has no effect. */
export interface DroppedPart {
  issue: UserDataFormatIssue;
  /** A clause that completes "because …": "line 4 of init.yaml is invalid YAML". */
  reason: string;
  location: SourceLocation;
  text: LocatedText;
  /** The intended configuration, as far as it can be recovered. */
  intended?: CloudConfig;
}

/** User data after cloud-init's decoding. It contains secrets, so it must never be stored in evidence. */
export interface ParsedUserData {
  location: SourceLocation;
  /** All cloud-config parts, merged; empty when there is none. */
  config: CloudConfig;
  /** The scripts that will start, in part order. */
  scripts: UserScript[];
  droppedParts: DroppedPart[];
  /** Why the analysis may be incomplete, as with an `#include`: a clause that completes "unknown because …". */
  unread?: string;
}
