import type { MissingInput } from './fact.ts';
import type { ResourceId, SourceLocation } from './network.ts';
import type { UserDataCommands } from './user-data-commands.ts';
import type { UserDataLogins } from './user-data-logins.ts';

/** EC2's size limit, before base64 encoding. */
export const MAX_USER_DATA_BYTES = 16_384;

export type PartKind = 'cloud-config' | 'script' | 'boothook' | 'include' | 'other';

/** One part of the user data, as cloud-init splits it. */
export interface PartSummary {
  kind: PartKind;
  location: SourceLocation;
  /** cloud-init discards it, or cannot start it. */
  isDiscarded?: true;
}

export type YamlType = 'list' | 'mapping' | 'boolean' | 'number' | 'string' | 'null';

export const YAML_TYPE_LABELS: Record<YamlType, string> = {
  list: 'a list',
  mapping: 'a mapping',
  boolean: 'a boolean',
  number: 'a number',
  string: 'a string',
  null: 'null',
};

export type YamlCause =
  | 'orphaned-list'
  | 'wrapped-key'
  | 'tab'
  | 'indentation'
  | 'colon'
  | 'quote'
  | 'indicator'
  | 'documents'
  | 'control'
  | 'in-brackets';

/** Each completes "the file …". */
export const ENCODING_ISSUES = {
  'utf-8-bom': 'begins with a byte order mark',
  'utf-16': 'is UTF-16',
  'not-utf-8': 'is not UTF-8',
  cr: 'ends its lines with a lone carriage return',
  'mime-latin': 'has a MIME part with a character such as é',
};

/** A format error that stops cloud-init from applying the user data. Excerpts are truncated and masked. */
export type UserDataFormatIssue = {
  location: SourceLocation;
  /** Amazon Linux 2 may accept it: its cloud-init starts scripts through a shell, and runs on Python 2. */
  isToleratedByAmazonLinux2?: true;
} & (
  | {
      code: 'user-data-no-header';
      detectedFormat: 'cloud-config' | 'script' | 'path' | 'nothing';
      actual?: string;
      headerLocation?: SourceLocation;
      isBoothook?: true;
    }
  | { code: 'user-data-indented-header'; header: string }
  | { code: 'user-data-bad-interpreter'; actual: string }
  | { code: 'user-data-encoding'; encoding: keyof typeof ENCODING_ISSUES }
  | { code: 'user-data-double-base64'; isIgnored: boolean }
  | { code: 'user-data-too-large'; byteCount: number }
  | { code: 'user-data-bad-part'; problem: 'headers' | 'boundary' | 'type' | 'gzip' | 'merge'; actual?: string }
  | {
      code: 'user-data-replaced';
      key: string;
      replacedBy: SourceLocation;
      scope: 'part' | 'parts' | 'scripts';
      isLost: boolean;
    }
  | { code: 'user-data-invalid-yaml'; cause: YamlCause; key?: string; errorLocation: SourceLocation }
  | { code: 'user-data-invalid-yaml'; cause: 'not-a-mapping' }
  | { code: 'user-data-unknown-key'; key: string; suggestion: string; isLost: boolean }
  | { code: 'user-data-wrong-type'; path: string; expected: string; actual: string; isFatal: boolean }
  | { code: 'user-data-command-not-text'; key: string; actual: YamlType }
);

/** The analysis of an instance's user data. Never contains the text itself. */
export interface UserData {
  location: SourceLocation;
  /** The program that the user data is written for, when that is not cloud-init. */
  otherConsumer?: string;
  parts: PartSummary[];
  issues: UserDataFormatIssue[];
  /** The issues that occur only with cloud-init before version 20, such as on Amazon Linux 2. */
  legacyIssues?: UserDataFormatIssue[];
  /** Summaries of what cloud-init will do, in order, such as "writes 2 files". */
  plannedActions?: string[];
  logins?: UserDataLogins;
  commands?: UserDataCommands;
  /** Why part of the user data could not be read, as a clause that completes "unknown because …". */
  unreadReason?: string;
  /** The input that would supply the unread part. */
  unreadInput?: MissingInput;
}

/** An issue in user data or a provisioner's text that occurs before the text reaches a host. */
export type TextIssue = { resource: ResourceId } & (
  | TemplateIssue
  | { code: 'user-data-not-base64'; location: SourceLocation; argument: string }
  | { code: 'user-data-edit-not-run'; location: SourceLocation }
);

export interface UserDataEvidence {
  issues: TextIssue[];
  /** The user data of launch templates and launch configurations that no instance in the configuration uses. */
  templates: { resource: ResourceId; userData: UserData }[];
}

/** An error that definitely stops Terraform while it renders a string template. */
export type TemplateIssue = {
  location: SourceLocation;
} /** `call` is the templatefile() call. Without it, `${NAME}` is in a string of the configuration itself. */ & (
  | { code: 'template-variable-missing'; name: string; call?: SourceLocation }
  /** Shell syntax such as `${NAME:-default}`, which is not a valid Terraform expression. */
  | { code: 'template-shell-expansion'; name: string }
);

export function describeSourceLocation({ file, line }: SourceLocation): string {
  return `line ${line} of ${file}`;
}
