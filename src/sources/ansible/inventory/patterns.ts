import { RE2JS, RE2JSException } from 're2js';
import { createMissingFact, type Fact, isMissing } from '../../../model/fact.ts';
import { type Inventory, listGroupHosts } from './graph.ts';
import { isSingleAddress } from './host-names.ts';

export const LOCALHOST_NAMES: string[] = ['localhost', '127.0.0.1', '::1'];
/** Each wildcard, regular expression or group scans the inventory. */
const MAX_SCANNING_TERMS = 200;

export function splitHostPattern(pattern: string): string[] {
  const hasSingleTerm = pattern.includes(',') || isSingleAddress(pattern);
  const terms = hasSingleTerm ? pattern.split(',') : (pattern.match(/(?:[^\s:[\]]|\[[^[\]]*\])+/g) ?? []);
  return terms.map((term) => term.trim()).filter(Boolean);
}

/** Translates a glob as Python's `fnmatch` does. */
function toRegexSource(glob: string): string {
  const source = glob.replace(/\[(!?)([^[\]]+)\]|\W/g, (token, negation, members) => {
    if (members) return `[${negation ? '^' : ''}${members.replace(/[\\^]/g, '\\$&')}]`;
    return token === '*' ? '.*' : token === '?' ? '.' : RE2JS.quote(token);
  });
  return `${source}$`;
}

function listMatches(inventory: Inventory, expression: string): string[] {
  const isRegex = expression.startsWith('~');
  let groups = [inventory.groups.get(expression) ?? []].flat();
  let hostNames =
    inventory.hosts.has(expression) && (groups.length === 0 || expression.includes('.')) ? [expression] : [];
  if (isRegex || /[*?[]/.test(expression)) {
    const regex = RE2JS.compile(isRegex ? expression.slice(1) : toRegexSource(expression));
    const isMatch = (name: string): boolean => regex.matcher(name).lookingAt();
    groups = [...inventory.groups.values().filter(({ name }) => isMatch(name))];
    hostNames = [...inventory.hosts.keys().filter(isMatch)];
  }
  const names = [...new Set([...listGroupHosts(groups).map(({ name }) => name), ...hostNames])];
  if (names.length > 0 || !LOCALHOST_NAMES.includes(expression)) return names;
  return [inventory.hosts.keys().find((name) => LOCALHOST_NAMES.includes(name)) ?? expression];
}

function matchTerm(inventory: Inventory, term: string): Fact<string[]> {
  const [, expression = term, index, start, end] = /^([^~].*)\[(?:(-?\d+)|(\d+)[:-](\d*))\]$/.exec(term) ?? [];
  let names: string[];
  try {
    names = listMatches(inventory, expression);
  } catch (error) {
    if (!(error instanceof RE2JSException)) throw error;
    return createMissingFact(`the host pattern ${term} is not a supported regular expression`);
  }
  if (expression === term || names.length === 0) return names;
  if (start !== undefined && end !== '0') return names.slice(Number(start), end ? Number(end) + 1 : undefined);
  const name = names.at(Number(index ?? start));
  return name === undefined ? createMissingFact(`the subscript of the host pattern ${term} is out of range`) : [name];
}

/** Lists the hosts that `terms` select: the union, then each `&` intersection, then each `!` exclusion. */
export function matchHostPattern(inventory: Inventory, terms: string[]): Fact<string[]> {
  const isScanning = (term: string): boolean => /[*?[~&]/.test(term) || inventory.groups.has(term.replace(/^!/, ''));
  if (terms.filter(isScanning).length > MAX_SCANNING_TERMS)
    return createMissingFact(`a host pattern has more than ${MAX_SCANNING_TERMS} groups and wildcards`);
  const { union = ['all'], filters = [] } = Object.groupBy(terms, (term) => (/^[!&]/.test(term) ? 'filters' : 'union'));
  let selected = new Set<string>();
  for (const term of [...union, ...filters]) {
    const names = inventory.hosts.has(term) ? [term] : matchTerm(inventory, term.replace(/^[!&]/, ''));
    if (isMissing(names)) return names;
    if (term.startsWith('&')) {
      const matches = new Set(names);
      selected = new Set(selected.values().filter((name) => matches.has(name)));
    } else for (const name of names) selected[term.startsWith('!') ? 'delete' : 'add'](name);
  }
  return [...selected];
}
