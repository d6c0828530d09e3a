import type { SourceLocation } from '../../model/network.ts';
import { parseLaunchError } from './messages.ts';

/** A Terraform error, parsed from boxed text, plain text or JSON. */
export interface TerraformLogDiagnostic {
  line: number;
  title: string;
  detail: string;
  address?: string;
  declarationLocation?: SourceLocation;
}

/** An SSH diagnostic is a few lines long, but a local-exec diagnostic quotes up to 8 KB of output. */
const MAX_DETAIL_LENGTH = 16_384;
const MAX_LINES = 300;

const CONNECTION_ERROR_TITLE = /^(?:remote-exec|file) provisioner error/;
export const LOCAL_COMMAND_ERROR_TITLE = /^(?:local-exec provisioner error|External Program Execution Failed)/;
/** Before Terraform 0.15, and in pasted excerpts, the detail appears without a title. */
const STANDALONE_DETAIL =
  /(?:timeout|interrupted) - last error:|error executing "|Failed to upload script:|host for provisioner cannot|Missing connection configuration|Failed to (?:read|parse) ssh private key|Upload failed: (?:scp|SCP|wait|Process exited)/;
/** Before Terraform 0.12, errors are a bulleted list. The resource address starts the item or an earlier item. */
const LIST_ITEM = /(?:^|\s)\* (?:([A-Za-z_][\w-]*\.[\w.[\]-]{1,500}): )?(.*)/;
/** These messages identify a Terraform error only in a list item; elsewhere any program could have printed them. */
const LIST_ITEM_DETAIL =
  /^(?:timeout$|ssh: (?:handshake failed|rejected|this private key)|dial tcp \S*:22: |Error connecting to (?:bastion|SSH_AUTH_SOCK)|Failed to (?:read|parse) key |Script exited with non-zero)/;

export function isConnectionError(title: string): boolean {
  return CONNECTION_ERROR_TITLE.test(title) || STANDALONE_DETAIL.test(title) || LIST_ITEM_DETAIL.test(title);
}

export function parseErrorListItem(text: string): { address?: string; message: string } | undefined {
  const item = text.includes('* ') && LIST_ITEM.exec(text);
  return item && item.index <= MAX_PREFIX_LENGTH ? { address: item[1], message: item[2] ?? '' } : undefined;
}

const PROVIDER_ERROR_TITLE =
  /^(?:Failed to (?:query available|resolve) provider packages|Inconsistent dependency lock file|Missing required provider configuration|Provider configuration not present|missing provider|Reserved argument name in provider block|Provider type mismatch|creating EC2 Instance)/;

const KNOWN_TITLES = [CONNECTION_ERROR_TITLE, LOCAL_COMMAND_ERROR_TITLE, PROVIDER_ERROR_TITLE, STANDALONE_DETAIL];

const PROVIDER_ERRORS: [RegExp, string[]][] = [
  [/does not match configured version constraint|doesn't match the updated version/, ['provider-lock-conflict']],
  [/no available releases match/, ['provider-versions-conflict']],
  [/^Missing required provider configuration/, ['provider-alias-not-passed']],
  [/^Provider configuration not present|^missing provider/, ['provider-alias-undeclared']],
  [
    /does not have a provider named|provider \S+\/hashicorp\/\S+ was not found|^Provider type mismatch/,
    ['provider-source-missing'],
  ],
  [/"for_each" is reserved/, ['provider-for-each']],
  [/InvalidKeyPair\.NotFound/, ['key-pair-elsewhere']],
];

/** Returns the codes of the preflight findings that can cause a provider error, or `undefined` for other errors. */
export function findProviderErrorCodes({ title, detail }: TerraformLogDiagnostic): string[] | undefined {
  if (!PROVIDER_ERROR_TITLE.test(title)) return undefined;
  const text = `${title} ${detail}`.replace(/\s+/g, ' ');
  return PROVIDER_ERRORS.find(([pattern]) => pattern.test(text))?.[1];
}

let cachedPrefix = { source: '', pattern: /^/ };

/**
 * Builds a pattern that matches `prefix` with any numbers in it. The text before "Error:" (a timestamp, a job name or
 * the box border) also precedes the following lines of the diagnostic.
 */
function buildPrefixPattern(prefix: string): RegExp {
  // Split first, because RegExp.escape emits digits of its own, as in `\x20`.
  const source = prefix.trimEnd().split(/\d+/).map(RegExp.escape).join('\\d+');
  if (source !== cachedPrefix.source) cachedPrefix = { source, pattern: new RegExp(`^${source}`) };
  return cachedPrefix.pattern;
}

/** An upper bound on the length of the prefix that a CI system adds to each line. */
const MAX_PREFIX_LENGTH = 300;

/** Parses a diagnostic in Terraform's human-readable format, one line at a time. */
export class TextDiagnosticParser {
  readonly diagnostic: TerraformLogDiagnostic;
  private readonly prefixPattern: RegExp;
  readonly isBoxed: boolean;
  private lineCount = 0;
  isComplete = false;

  private constructor(prefix: string, title: string, line: number) {
    this.diagnostic = {
      line,
      title,
      detail: isConnectionError(title) && !CONNECTION_ERROR_TITLE.test(title) ? title : '',
    };
    this.prefixPattern = buildPrefixPattern(prefix);
    this.isBoxed = prefix.includes('│');
  }

  /** Returns a parser if `text` is the first line of an error that sshwhy recognizes. */
  static tryStart(text: string, line: number): TextDiagnosticParser | undefined {
    const errorIndex = text.indexOf('Error: ');
    const title =
      errorIndex < 0 || errorIndex > MAX_PREFIX_LENGTH ? '' : text.slice(errorIndex + 'Error: '.length).trim();
    if (title && (KNOWN_TITLES.some((pattern) => pattern.test(title)) || parseLaunchError(title))) {
      return new TextDiagnosticParser(text.slice(0, errorIndex), title, line);
    }
    const item = parseErrorListItem(text);
    const detailIndex =
      item && LIST_ITEM_DETAIL.test(item.message)
        ? text.length - item.message.length
        : STANDALONE_DETAIL.exec(text)?.index;
    if (detailIndex === undefined || detailIndex > MAX_PREFIX_LENGTH) return undefined;
    return new TextDiagnosticParser(
      text.slice(0, item ? text.indexOf('* ') : detailIndex),
      text.slice(detailIndex),
      line,
    );
  }

  /** Adds `text` to the diagnostic. Returns false if the line is not part of it. */
  addLine(text: string): boolean {
    const { diagnostic } = this;
    const borderIndex = text.indexOf('│');
    const body = (
      this.isBoxed && borderIndex >= 0 ? text.slice(borderIndex + 1) : text.replace(this.prefixPattern, '')
    ).trim();
    this.lineCount += 1;
    this.isComplete = this.lineCount > MAX_LINES || text.includes('╵') || /^(?:│ )?(?:Error|Warning): /.test(body);
    this.isComplete ||= body.startsWith('* ') && isConnectionError(diagnostic.title);
    // Lines from stdout can be interleaved with a boxed diagnostic.
    if (this.isComplete || (this.isBoxed && borderIndex < 0)) return false;

    const address = /^with (\S.{0,500}),$/.exec(body)?.[1];
    const [, file, lineNumber] = /^on (\S.{0,300}?) line (\d+)[,:]/.exec(body) ?? [];
    if (!diagnostic.detail && address) diagnostic.address = address;
    else if (!diagnostic.detail && file) diagnostic.declarationLocation = { file, line: Number(lineNumber) };
    else if (body === '') {
      this.isComplete = !this.isBoxed && isConnectionError(diagnostic.title) && diagnostic.detail !== '';
    } else if (diagnostic.detail || !/^(?:\d+:|[├│])/.test(body)) {
      diagnostic.detail = `${diagnostic.detail} ${body}`.slice(-MAX_DETAIL_LENGTH);
    }
    return true;
  }
}
