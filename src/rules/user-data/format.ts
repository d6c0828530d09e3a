import { createManualFix, defineFindings, type IssueDefinitions, type RawFinding } from '../../engine/finding.ts';
import { type Fact, isMissing } from '../../model/fact.ts';
import { isAmazonLinux2 } from '../../model/images.ts';
import type { Image } from '../../model/instance.ts';
import type { SourceLocation } from '../../model/network.ts';
import {
  describeSourceLocation,
  ENCODING_ISSUES,
  MAX_USER_DATA_BYTES,
  type UserData,
  type UserDataFormatIssue,
  YAML_TYPE_LABELS,
  type YamlCause,
} from '../../model/user-data.ts';

type IssueWithCode<Code> = UserDataFormatIssue & { code: Code };

const YAML_CAUSES: Record<Exclude<YamlCause, 'orphaned-list'>, string> = {
  'wrapped-key': 'A pasted key is wrapped over several lines.',
  tab: 'The line contains a tab, where YAML allows only spaces.',
  indentation: 'Most likely this line or the previous one is indented incorrectly, or is missing its dash or colon.',
  colon: 'Most likely a colon and a space inside the value are read as the start of a key.',
  quote: 'Most likely a quoted string is not closed, is followed by text, or contains an invalid backslash escape.',
  indicator: 'Most likely the value begins with a character that YAML reserves, such as [, {, *, ! or @.',
  documents: 'A --- line starts a second YAML document, but cloud-init accepts only one.',
  'in-brackets': 'Inside […] or {…}, an unquoted value cannot contain a ? or begin with a colon.',
  control: 'The line contains a control character, such as a pasted escape, which editors may not show.',
};

const QUOTE_VALUE_FIX = 'Put the whole value in single quotes, or write it as a block under "|".';

const YAML_FIXES: Record<YamlCause | 'not-a-mapping', string> = {
  'not-a-mapping': 'Put commands in a list under runcmd:, or make it a #! script.',
  'orphaned-list': 'Restore the key, or comment out the lines under it too.',
  'wrapped-key': 'Put a public key on one line; write any other key as an indented block under "|".',
  tab: 'Replace the tabs with spaces.',
  indentation:
    'Align the line with its siblings, and start each list item with a dash. In a template, a multiline value needs indent().',
  colon: QUOTE_VALUE_FIX,
  quote: QUOTE_VALUE_FIX,
  indicator: QUOTE_VALUE_FIX,
  documents: 'Remove the --- line.',
  'in-brackets': 'Put that value in quotes.',
  control: 'Remove it, or write it as an escape in double quotes.',
};

const HEADER_FIXES = {
  script: 'Make #!/bin/bash the first line.',
  'cloud-config': 'Make #cloud-config the first line, with no space in it.',
  path: 'Pass the content: file("…") in HCL, file://… in the AWS CLI.',
  nothing: 'If it is meant for cloud-init, begin it with #cloud-config or #!/bin/bash.',
};

const BOOTHOOK_FIX = 'Put #!/bin/sh before its first command, under the #cloud-boothook line if it has one.';

const ENCODING_FIXES: Record<string, string> = {
  cr: 'Save the file with LF line endings.',
  'mime-latin': 'Use only ASCII in the part, in comments too, or give it Content-Transfer-Encoding: base64.',
};

const MIME_PART_FIXES = {
  headers: 'Begin with Content-Type and MIME-Version, with no indent or blank line before them.',
  boundary: 'Begin each part with two dashes and the boundary, not indented.',
  type: 'Use text/x-shellscript for a script, and text/cloud-config for a cloud-config.',
  gzip: "Set the part's actual Content-Type.",
  merge: 'Write it as list(append)+dict(no_replace,recurse_list)+str().',
};

const DUPLICATE_KEY_FIXES = {
  part: 'Merge both values under one key.',
  parts: 'Add merge_how: "list(append)+dict(no_replace,recurse_list)+str()" to the later part, or set its merge_type.',
  scripts: 'Give each part its own filename.',
};

export const formatFindings = defineFindings<IssueDefinitions<UserDataFormatIssue>>({
  'user-data-no-header': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => 'The user data has no header that cloud-init recognizes.',
    formatMessage: (issue) =>
      issue.detectedFormat === 'nothing'
        ? `${describeHeaderIssue(issue)} cloud-init ignores it, which is fine if it is meant for something else.`
        : `${describeHeaderIssue(issue)} cloud-init runs none of it.`,
    getSeverity: ({ detectedFormat }) => (detectedFormat === 'nothing' ? 'warning' : 'error'),
    createFix: ({ isBoothook, detectedFormat }) =>
      createManualFix(isBoothook ? BOOTHOOK_FIX : HEADER_FIXES[detectedFormat]),
  },
  'user-data-indented-header': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ header }) => `The user data will not run: whitespace precedes its ${header} line.`,
    formatMessage: ({ header, location }) =>
      `${formatLocationPrefix(location)} ${header} is indented or follows a blank line. ${
        header === '#!'
          ? 'A shebang must be the first two bytes, so the script fails with "Exec format error" and none of it runs.'
          : 'cloud-init then does not render the template, and runs none of it.'
      }`,
    createFix: ({ header }) =>
      createManualFix(
        `Remove everything before ${header}. In an HCL heredoc, use <<- and indent no line less than this one.`,
      ),
  },
  'user-data-bad-interpreter': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => "The user data's shebang has an invalid interpreter.",
    formatMessage: ({ actual, location }) =>
      `${formatLocationPrefix(location)} "${actual}" is not the path of a shell, so the script cannot start.`,
    createFix: () => createManualFix(HEADER_FIXES.script),
  },
  'user-data-encoding': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ encoding }) => `cloud-init ignores the user data: it ${ENCODING_ISSUES[encoding]}.`,
    formatMessage: describeEncodingIssue,
    createFix: ({ encoding }) =>
      createManualFix(ENCODING_FIXES[encoding] ?? 'Save the file as UTF-8 without a byte order mark.'),
  },
  'user-data-double-base64': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => 'The user data has an extra layer of base64 encoding.',
    formatMessage: ({ isIgnored }) =>
      isIgnored
        ? 'The user data reaches the instance with two or more layers of base64. cloud-init decodes at most one, and ignores the result.'
        : 'The user data is still base64-encoded. If it reaches the instance like this, cloud-init before 23.3 ignores it; later releases decode it if it is on one line.',
    getSeverity: ({ isIgnored }) => (isIgnored ? 'error' : 'warning'),
    createFix: () => createManualFix('Pass plain text to user_data and to the AWS CLI, which encode it themselves.'),
  },
  'user-data-too-large': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => "The user data exceeds EC2's limit of 16 KB.",
    formatMessage: ({ byteCount }) =>
      `The user data is ${byteCount} bytes, and EC2 accepts at most ${MAX_USER_DATA_BYTES} (16 KB).`,
    createFix: () =>
      createManualFix('Compress it (user_data_base64 = base64gzip(…)), or download the large files at boot.'),
  },
  'user-data-bad-part': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: () => 'cloud-init cannot use a part of the user data.',
    formatMessage: describeMimeIssue,
    createFix: ({ problem }) => createManualFix(MIME_PART_FIXES[problem]),
  },
  'user-data-replaced': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ key }) => `A later ${key} in the user data replaces the earlier one.`,
    formatMessage: ({ key, replacedBy, scope, location }) =>
      `The ${key} on ${describeSourceLocation(location)} has no effect: the one on ${describeSourceLocation(replacedBy)} replaces it. ${
        {
          part: 'If a key is duplicated, YAML keeps the last value.',
          parts: 'Without merge settings, cloud-init lets a later part overwrite a whole key.',
          scripts: 'Parts with the same filename are saved to the same file.',
        }[scope]
      }`,
    getSeverity: ({ isLost }) => (isLost ? 'error' : 'warning'),
    createFix: ({ scope }) => createManualFix(DUPLICATE_KEY_FIXES[scope]),
  },
  'user-data-invalid-yaml': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ location }) =>
      `cloud-init ignores the cloud-config: ${describeSourceLocation(location)} is not valid cloud-config YAML.`,
    formatMessage: (issue) => {
      const consequence = 'cloud-init ignores this whole cloud-config and boots without it.';
      if (issue.cause === 'not-a-mapping')
        return `${formatLocationPrefix(issue.location)} the YAML is a string or a list, not a mapping. ${consequence}`;
      const cause =
        issue.cause === 'orphaned-list'
          ? `"${issue.key}:" is commented out on line ${issue.location.line}, but the lines nested under it are not.`
          : YAML_CAUSES[issue.cause];
      return `The YAML is invalid at ${describeSourceLocation(issue.errorLocation)}. ${cause} ${consequence}`;
    },
    createFix: ({ cause }) => createManualFix(YAML_FIXES[cause]),
  },
  'user-data-unknown-key': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ key, suggestion }) => `The cloud-config has the unknown key ${key}; did you mean ${suggestion}?`,
    formatMessage: ({ key, suggestion, location }) =>
      `${formatLocationPrefix(location)} "${key}" is not a key that cloud-init recognizes, so it is ignored. It looks like a misspelling of "${suggestion}".`,
    getSeverity: ({ isLost }) => (isLost ? 'error' : 'warning'),
    createFix: ({ suggestion }) => createManualFix(`Rename the key to ${suggestion}.`),
  },
  'user-data-wrong-type': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ path }) => `The cloud-config's ${path} has the wrong type.`,
    formatMessage: ({ path, expected, actual, isFatal, location }) =>
      `${formatLocationPrefix(location)} ${path} is ${actual}, but should be ${expected}. ${isFatal ? 'Its cloud-init module fails and applies none of it.' : 'It may not work as intended.'}`,
    getSeverity: ({ isFatal }) => (isFatal ? 'error' : 'warning'),
    createFix: ({ expected }) => createManualFix(`Write it as ${expected}.`),
  },
  'user-data-command-not-text': {
    layer: 'user-data',
    severity: 'error',
    formatSummary: ({ key }) => `No command in ${key} will run: one of them is not a YAML string.`,
    formatMessage: ({ key, actual, location }) =>
      `${formatLocationPrefix(location)} YAML parses the command as ${YAML_TYPE_LABELS[actual]}${actual === 'mapping' ? ', because of an unquoted colon' : ''}. cloud-init then fails to write the script, so no command in ${key} runs.`,
    createFix: () => createManualFix(QUOTE_VALUE_FIX),
  },
});

function describeHeaderIssue({
  detectedFormat,
  actual,
  headerLocation,
  isBoothook,
  location,
}: IssueWithCode<'user-data-no-header'>): string {
  if (isBoothook) return `The boothook at ${describeSourceLocation(location)} has no #! line (shebang).`;
  const header = detectedFormat === 'script' ? '#!' : '#cloud-config';
  if (headerLocation)
    return `The ${header} header is on ${describeSourceLocation(headerLocation)}, but is recognized only at the very start.`;
  if (actual) return `The header on ${describeSourceLocation(location)} is "${actual}", which is not ${header}.`;
  if (detectedFormat === 'path') return 'The user data is the name of a file, not its content.';
  if (detectedFormat === 'script') return `The script at ${describeSourceLocation(location)} has no #! line (shebang).`;
  return `The user data at ${describeSourceLocation(location)} has no #cloud-config or #! header.`;
}

function describeMimeIssue({ problem, actual, location }: IssueWithCode<'user-data-bad-part'>): string {
  const part = `the part at ${describeSourceLocation(location)}`;
  return {
    headers:
      'The MIME headers must begin at the very first character, and include MIME-Version. cloud-init finds no part.',
    boundary: 'No line matches the MIME boundary that Content-Type declares, so cloud-init finds no part.',
    type: `cloud-init has no handler for the Content-Type ${actual}, so it ignores ${part}.`,
    gzip: `The Content-Type of ${part} is gzip, but its content is not. cloud-init fails on it.`,
    merge: `cloud-init cannot parse the merge_how or Merge-Type of ${part}, so it ignores that part.`,
  }[problem];
}

function describeEncodingIssue({ encoding, location }: IssueWithCode<'user-data-encoding'>): string {
  const consequence = 'cloud-init then does not recognize the header, and none of the user data runs.';
  return {
    'utf-8-bom': `${location.file} begins with a UTF-8 byte order mark (BOM), which editors do not show. ${consequence}`,
    'utf-16': `${location.file} is saved as UTF-16. ${consequence}`,
    'not-utf-8': `${formatLocationPrefix(location)} a character is not UTF-8, as in a file saved as ANSI. cloud-init fails on it, and none of it runs.`,
    cr: `${formatLocationPrefix(location)} a carriage return becomes part of the interpreter's name, so the script cannot start.`,
    'mime-latin': `${formatLocationPrefix(location)} a MIME part that is not base64-encoded contains a character such as é, © or a no-break space. cloud-init decodes it incorrectly, fails on the result, and ignores the whole part.`,
  }[encoding];
}

function formatLocationPrefix(location: SourceLocation): string {
  return `On ${describeSourceLocation(location)},`;
}

function downgradeForAmazonLinux2(rawFinding: RawFinding): RawFinding {
  return {
    ...rawFinding,
    severity: 'warning',
    summary: 'The user data has a format that only Amazon Linux 2 accepts.',
    message: `Amazon Linux 2 is likely to run this, but Amazon Linux 2023 and other AMIs do not. ${rawFinding.message}`,
  };
}

/**
 * Reports a feature that cloud-init 19.3 does not support. It is only a warning, because Amazon patches that version.
 */
function reportUnsupportedOnAmazonLinux2(issue: UserDataFormatIssue): RawFinding {
  const isPart = issue.code === 'user-data-bad-part';
  const [feature, skippedContent] = isPart
    ? [`this part as ${issue.actual}`, 'it']
    : ['an empty item in a list of commands', 'any of them'];
  return {
    ...formatFindings.createFromIssue(issue),
    severity: 'warning',
    summary: 'The user data uses a feature that is too new for Amazon Linux 2.',
    message: `Amazon Linux 2 has cloud-init 19.3, which does not accept ${feature}, and is not likely to run ${skippedContent}.`,
    fix: createManualFix(isPart ? MIME_PART_FIXES.type : 'Remove the item.'),
  };
}

/** Reports the format issues that prevent the cloud-init version in `image` from running the user data. */
export function checkUserDataFormat(
  { issues, legacyIssues = [] }: Pick<UserData, 'issues' | 'legacyIssues'>,
  image: Fact<Image>,
): RawFinding[] {
  const hasLegacyCloudInit = isAmazonLinux2(image);
  const rawFindings = issues.map((issue) => {
    const rawFinding = formatFindings.createFromIssue(issue);
    if (issue.isToleratedByAmazonLinux2 && hasLegacyCloudInit) return downgradeForAmazonLinux2(rawFinding);
    const mayBeAmazonLinux2 =
      issue.isToleratedByAmazonLinux2 && issue.code !== 'user-data-encoding' && isMissing(image);
    return mayBeAmazonLinux2
      ? { ...rawFinding, message: `${rawFinding.message} Only Amazon Linux 2 accepts this.` }
      : rawFinding;
  });
  return hasLegacyCloudInit ? [...rawFindings, ...legacyIssues.map(reportUnsupportedOnAmazonLinux2)] : rawFindings;
}
