import { createMissingFact, isMissing, type Missing } from '../../model/fact.ts';
import { formatOrigin, type SettingOrigin } from '../../model/setting-origin.ts';
import { type Data, type DataEntry, toBoolean, toText } from './data.ts';
import { expandHome } from './files.ts';
import type { AnsibleContext } from './types.ts';
import { findVariable, type VariableLayer } from './variables.ts';

/** What a template can read. */
export interface TemplateScope {
  context: AnsibleContext;
  layers: VariableLayer[];
  /** `hostvars[name]` */
  getHostScope(name: string): TemplateScope | Missing | undefined;
  /** `groups[name]` */
  listGroupHosts(name: string): string[] | Missing | undefined;
}

/** A variable that is not defined, which only the `default` filter accepts. */
class UndefinedVariable {
  readonly name: string;

  constructor(name: string) {
    this.name = name;
  }
}

/** Ends the evaluation with a missing fact. */
class RenderAbort {
  readonly fact: Missing;

  constructor(fact: Missing) {
    this.fact = fact;
  }
}

type Operand = Data | UndefinedVariable;

interface RenderState {
  stepCount: number;
  allowsSecrets: boolean;
}

/** Bounds recursive and exponential definitions. */
const MAX_STEPS = 500;
const MAX_TEXT_LENGTH = 65_536;
const TOKEN = /'[^'\\]*'|"[^"\\]*"|\w+|\S/g;
const SECRET_NAME = /(pass(word|wd|phrase)?|secret|token|^ansible_(ssh_)?private_key)$/i;

function abort(reason: string): never {
  throw new RenderAbort(createMissingFact(reason));
}

function requireKnown<T>(value: T | Missing): T {
  if (isMissing(value)) throw new RenderAbort(value);
  return value;
}

function describeUndefined({ name }: UndefinedVariable): string {
  return `the Ansible variable ${name} is not defined; set it in the inventory or with -e`;
}

/** Evaluates one `{{ }}` expression: literals, variables, subscripts, `~`, `+`, `lookup('env')` and a few filters. */
function evaluateExpression(source: string, origin: SettingOrigin, scope: TemplateScope, state: RenderState): Operand {
  const tokens = (source.match(TOKEN) ?? []).reverse();
  const reject = (): never =>
    abort(`the value from ${formatOrigin(origin)} uses Jinja that sshwhy does not evaluate; set a literal value`);
  const accept = (token: string): boolean => tokens.at(-1) === token && tokens.pop() !== undefined;
  const requireText = (operand: Operand | undefined): string =>
    operand instanceof UndefinedVariable ? abort(describeUndefined(operand)) : (toText(operand) ?? reject());

  function parseKey(): string | undefined {
    if (accept('.')) return tokens.pop() ?? reject();
    if (!accept('[')) return undefined;
    const key = requireText(parseConcatenation());
    return accept(']') ? key : reject();
  }

  function parseArguments(): Operand[] {
    const operands: Operand[] = [];
    if (!accept('(') || accept(')')) return operands;
    do operands.push(parseConcatenation());
    while (accept(','));
    return accept(')') ? operands : reject();
  }

  function readEntry(name: string, entry: DataEntry | undefined, owner: TemplateScope): Operand {
    if (!state.allowsSecrets && SECRET_NAME.test(name))
      abort(`the value from ${formatOrigin(origin)} contains the secret ${name}`);
    return entry ? renderEntry(entry, owner, state) : new UndefinedVariable(name);
  }

  function readVariable(name: string, owner: TemplateScope): Operand {
    const { entry, unreadLayer } = findVariable(owner.layers, name);
    requireKnown(unreadLayer);
    let operand = readEntry(name, entry, owner);
    // Ansible defines facts and more magic variables than are modeled, so `default` must not apply to them.
    if (!entry && /^(ansible_|inventory_|group_names$|role_|omit$|vars$)/.test(name)) reject();
    for (let key = parseKey(); key !== undefined; key = parseKey()) {
      if (operand instanceof Map) operand = readEntry(key, operand.get(key), owner);
      else if (Array.isArray(operand) && /^\d+$/.test(key)) {
        const value: Data | undefined = operand[Number(key)];
        operand = readEntry(`${name}[${key}]`, value === undefined ? undefined : { value, origin }, owner);
      } else if (!(operand instanceof UndefinedVariable)) reject();
    }
    return operand;
  }

  function parsePrimary(): Operand {
    if (++state.stepCount > MAX_STEPS) abort(`the value from ${formatOrigin(origin)} is recursive or too complex`);
    const token = tokens.pop() ?? reject();
    if (/^(['"]).*\1$/s.test(token)) return token.slice(1, -1);
    if (/^\d+$/.test(token)) return Number(token);
    if (/^([tT]rue|[fF]alse)$/.test(token)) return toBoolean(token);
    if (token === '(') {
      const operand = parseConcatenation();
      return accept(')') ? operand : reject();
    }
    if (token === 'lookup') {
      const [plugin, name, ...rest] = parseArguments().map(requireText);
      if (!/^(ansible\.builtin\.)?env$/.test(plugin ?? '') || name === undefined || rest.length > 0) return reject();
      if (!state.allowsSecrets && SECRET_NAME.test(name))
        abort(`the value from ${formatOrigin(origin)} contains the secret ${name}`);
      const { env, unknownEnvironment } = scope.context;
      return requireKnown(Object.hasOwn(env, name) ? env[name] : undefined) ?? requireKnown(unknownEnvironment ?? '');
    }
    if (token === 'hostvars') {
      const name = parseKey() ?? reject();
      const owner = requireKnown(scope.getHostScope(name)) ?? abort(`the inventory has no host ${name}`);
      return readVariable(parseKey() ?? reject(), owner);
    }
    if (token === 'groups') {
      const name = parseKey() ?? reject();
      const hosts = requireKnown(scope.listGroupHosts(name)) ?? abort(`the inventory has no group ${name}`);
      const index = parseKey();
      return index === undefined ? hosts : (hosts[Number(index)] ?? abort(`group ${name} has no host ${index}`));
    }
    return /^\w/.test(token) && tokens.at(-1) !== '(' ? readVariable(token, scope) : reject();
  }

  function applyFilter(name: string | undefined, operand: Operand, [fallback, isFalsyReplaced]: Operand[]): Operand {
    if (name === 'default' || name === 'd')
      return operand instanceof UndefinedVariable || (isFalsyReplaced && !operand) ? (fallback ?? '') : operand;
    if (fallback !== undefined) return reject();
    if (name === 'first' && Array.isArray(operand)) return operand[0] ?? reject();
    const text = requireText(operand);
    if (name === 'string' || name === 'mandatory') return text;
    if (name === 'trim') return text.trim();
    if (name === 'expanduser') return expandHome(text, scope.context);
    requireKnown(scope.context.findPlaceholder?.(text));
    if (name === 'bool') return toBoolean(text);
    return name === 'int' && /^\d+$/.test(text) ? Number(text) : reject();
  }

  function parseFiltered(): Operand {
    let operand = parsePrimary();
    while (accept('|')) operand = applyFilter(tokens.pop(), operand, parseArguments());
    return operand;
  }

  function parseConcatenation(): Operand {
    let operand = parseFiltered();
    while (accept('~') || (typeof operand === 'string' && accept('+')))
      operand = limitLength(requireText(operand) + requireText(parseFiltered()), origin);
    return operand;
  }

  const result = parseConcatenation();
  return tokens.length === 0 ? result : reject();
}

function limitLength(text: string, origin: SettingOrigin): string {
  return text.length > MAX_TEXT_LENGTH ? abort(`the value from ${formatOrigin(origin)} exceeds 64 KB`) : text;
}

function renderEntry({ value, origin }: DataEntry, scope: TemplateScope, state: RenderState): Operand {
  if (typeof value !== 'string' || !/\{[{%#]/.test(value)) return requireKnown(value);
  const [prefix = '', ...segments] = limitLength(value, origin).split('{{');
  const isSimple = !/\{[%#]/.test(value) && segments.every((segment) => segment.includes('}}'));
  // An empty expression is rejected like any other unsupported one.
  if (!isSimple) return evaluateExpression('', origin, scope, state);
  let text = prefix;
  for (const segment of segments) {
    const endIndex = segment.indexOf('}}');
    const operand = evaluateExpression(segment.slice(0, endIndex), origin, scope, state);
    const suffix = segment.slice(endIndex + 2);
    if (operand instanceof UndefinedVariable || (segments.length === 1 && prefix + suffix === '')) return operand;
    const part = toText(operand) ?? abort(`the value from ${formatOrigin(origin)} embeds a list, a mapping or null`);
    text = limitLength(text + part + suffix, origin);
  }
  return text;
}

/** Renders the templates in `entry`. A reference to a password makes it missing, unless `allowsSecrets` is set. */
export function renderValue(entry: DataEntry, scope: TemplateScope, { allowsSecrets = false } = {}): Data {
  try {
    const operand = renderEntry(entry, scope, { stepCount: 0, allowsSecrets });
    return operand instanceof UndefinedVariable ? createMissingFact(describeUndefined(operand)) : operand;
  } catch (error) {
    if (error instanceof RenderAbort) return error.fact;
    throw error;
  }
}
