import { getCollectionItems, PartlyKnownList, Unknown, UntypedScalar, type Value } from '../values/value.ts';
import { UnknownCollection } from './access.ts';

/** Lists the members of `value`. Skips resources and module calls, since listing them would evaluate every member. */
function listMembers(value: Value): Value[] {
  if (value instanceof PartlyKnownList) return value.members;
  if (value instanceof UnknownCollection) return [value.element];
  if (value instanceof UntypedScalar) return [value.value];
  if (value instanceof Unknown) return value.parts ?? [];
  return value instanceof Map ? [...value.values()] : (getCollectionItems(value) ?? []);
}

function toScalarString(value: Value): string | undefined {
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}

function collectStrings(value: Value, texts: Set<string>): Set<string> {
  const text = toScalarString(value);
  if (text) texts.add(text);
  for (const member of listMembers(value)) collectStrings(member, texts);
  return texts;
}

/** Tracks sensitive data by its text, so that values carry no marks and functions can ignore sensitivity. */
export class SecretTracker {
  readonly texts: Set<string> = new Set();
  /** The subset of `texts` that was marked sensitive directly. The rest was derived from these. */
  readonly markedTexts: Set<string> = new Set();
  private readonly markedObjects = new WeakSet<object>();
  private readonly containsSecretCache = new WeakMap<object, boolean>();
  private readonly stringCache = new WeakMap<object, Set<string>>();

  markSensitive<T extends Value>(value: T): T {
    if (typeof value === 'object' && value !== null) {
      if (this.markedObjects.has(value)) return value;
      this.markedObjects.add(value);
      this.containsSecretCache.delete(value);
    }
    const text = toScalarString(value);
    if (text) for (const set of [this.texts, this.markedTexts]) set.add(text);
    for (const member of listMembers(value)) this.markSensitive(member);
    return value;
  }

  containsSecret(value: Value): boolean {
    if (this.texts.size === 0) return false;
    if (typeof value !== 'object' || value === null) return this.texts.has(toScalarString(value) ?? '');
    return this.containsSecretCache.getOrInsertComputed(value, () =>
      listMembers(value).some((member) => this.containsSecret(member)),
    );
  }

  /**
   * Marks the new strings in `result` as secret if any of `inputs` contains a secret. Strings copied unchanged from
   * `inputs`, such as the other elements of a list, keep their sensitivity.
   */
  propagateSensitivity<T extends Value>(result: T, inputs: Value[]): T {
    if (!inputs.some((input) => this.containsSecret(input))) return result;
    const inputStrings = inputs.map((input) => this.listStrings(input));
    for (const text of collectStrings(result, new Set())) {
      if (!inputStrings.some((texts) => texts.has(text))) this.texts.add(text);
    }
    return result;
  }

  private listStrings(value: Value): Set<string> {
    if (typeof value !== 'object' || value === null) return collectStrings(value, new Set());
    return this.stringCache.getOrInsertComputed(value, () => collectStrings(value, new Set()));
  }
}
