import { stripVTControlCharacters } from 'node:util';
import { createMissingFact, type Fact, isMissing } from '../../model/fact.ts';

/** The output of one `print_section` call in inspect.sh. */
export interface Section {
  exitStatus: number;
  lines: string[];
}

export type Sections = ReadonlyMap<string, Fact<Section>>;

/** Splits the last run in `output` into sections. Lines without the script's prefix are console noise. */
export function splitSections(output: string): Sections {
  const sections = new Map<string, Fact<Section>>();
  let lines: string[] = [];
  for (const rawLine of stripVTControlCharacters(output).split(/[\r\n]+/)) {
    const line = rawLine.trim();
    if (line === '@@sshwhy 1') sections.clear();
    else if (line.startsWith('@@begin ')) lines = [];
    else if (line.startsWith('@|')) lines.push(line);
    const [, name, status, size] = /^@@end (\S+) (\d+|truncated) (\d+)$/.exec(line) ?? [];
    if (!name) continue;
    if (status === 'truncated')
      sections.set(name, createMissingFact(`the script's ${name} section exceeds its size limit`));
    else if (lines.join('\n').length !== Number(size))
      sections.set(name, createMissingFact(`the script's ${name} section is damaged`));
    else sections.set(name, { exitStatus: Number(status), lines: lines.map((text) => text.slice(2)) });
    lines = [];
  }
  return sections;
}

export function getSection(sections: Sections, name: string): Fact<Section> {
  return sections.get(name) ?? createMissingFact(`the script's output has no ${name} section`);
}

/** Applies `parse` to the lines of section `name`, if it is complete and its command succeeded. */
export function parseSection<T>(sections: Sections, name: string, parse: (lines: string[]) => Fact<T>): Fact<T> {
  const section = getSection(sections, name);
  if (isMissing(section)) return section;
  if (section.exitStatus === 0) return parse(section.lines);
  return createMissingFact(`the script's ${name} section failed with exit status ${section.exitStatus}`);
}
