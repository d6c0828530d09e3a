/** A section's settings. A nested setting is keyed as `ec2.endpoint_url`. */
export type SectionValues = Record<string, string | undefined>;

/** The AWS CLI keeps a trailing comment in the value, and then fails on it. The SDKs remove it. */
const COMMENT = /(^|\s)[#;].*/;
const SETTING = /^([^=:]+?)\s*[=:]\s*(.*)$/;
const TYPED_HEADER = /^(profile|sso-session|services)\s+((?:"[^"]*"|'[^']*'|\\.|[^\s"'\\])+)\s*$/;

/**
 * Parses an AWS config or credentials file into sections by header, with the syntax of Python's `configparser`, which
 * the AWS CLI uses. Unlike the CLI, it skips a malformed line and merges duplicate sections.
 */
export function parseSections(text: string): Map<string, SectionValues> {
  const sections = new Map<string, SectionValues>();
  let section: SectionValues = {};
  let parent: { key: string; indent: number } | undefined;
  for (const line of text.split(/\r\n?|\n/)) {
    const content = line.replace(COMMENT, '').trim();
    if (content === '') continue;
    const indent = line.search(/\S/);
    const [, key, value] = SETTING.exec(content) ?? [];
    const header = /^\s*\[(.+?)\](?=[^\]]*$|\s+[#;])/.exec(line)?.[1];
    if (parent && indent > parent.indent) {
      if (section[parent.key]) section[parent.key] += ` ${content}`;
      else if (key) section[`${parent.key}.${key}`] = value;
    } else if (header) {
      section = sections.getOrInsert(header, {});
      parent = undefined;
    } else if (key) {
      parent = { key: key.toLowerCase(), indent };
      section[parent.key] = value;
    }
  }
  const defaults = sections.get('DEFAULT');
  sections.delete('DEFAULT');
  return new Map([...sections].map(([header, values]) => [header, { ...defaults, ...values }]));
}

/** Returns the config file's sections of one `type`, by name. The name in a header is one shell word. */
export function selectSections(
  sections: Map<string, SectionValues>,
  type: 'profile' | 'sso-session' | 'services',
): Map<string, SectionValues> {
  const selectedSections = new Map<string, SectionValues>();
  for (const [header, values] of sections) {
    const [, headerType, quotedName] = TYPED_HEADER.exec(header === 'default' ? 'profile default' : header) ?? [];
    if (headerType === type && quotedName)
      selectedSections.set(quotedName.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, '$1$2$3'), values);
  }
  return selectedSections;
}
