import { CandidateSelector, type CandidateStrategy } from '../../../parsers/hcl/eval/candidates.ts';

const MAX_COMBINATIONS = 64;
/** Limits the combinations of a large configuration: their number times the number of its targets. */
const MAX_COMBINED_TARGETS = 1_000;

export interface CandidateEvaluations<T> {
  /** The first evaluation uses the first candidate of every value. */
  evaluations: [T & { conditions: string[] }, ...(T & { conditions: string[] })[]];
  /** False if each candidate was evaluated, but not each combination of the candidates of different values. */
  isExhaustive: boolean;
}

/** Returns the strategy for the combination with index `combination`, read as a mixed-radix number over `counts`. */
function createCombinationStrategy(counts: [string, number][], combination: number): CandidateStrategy {
  const indexes = new Map<string, number>();
  let remainder = combination;
  for (const [key, count] of counts) {
    indexes.set(key, remainder % count);
    remainder = Math.floor(remainder / count);
  }
  return (key) => indexes.get(key) ?? 0;
}

/**
 * Calls `evaluate` for each candidate of each value that it reads and that is one of a known set, then for the other
 * combinations if they are few. A configuration without such a value is evaluated once.
 */
export function evaluateCandidates<T extends object>(
  evaluate: (selector: CandidateSelector) => T,
  countTargets: (evaluation: T) => number,
): CandidateEvaluations<T> {
  const countsByKey = new Map<string, number>();
  const evaluatedIndexes: Map<string, number>[] = [];
  let maxCount = 1;
  const evaluateWith = (strategy: CandidateStrategy): T & { conditions: string[] } => {
    const selector = new CandidateSelector(strategy);
    const evaluation = evaluate(selector);
    selector.close();
    const selections = [...selector.selections];
    for (const [key, { count }] of selections) {
      countsByKey.set(key, Math.max(count, countsByKey.get(key) ?? 0));
      maxCount = Math.max(maxCount, count);
    }
    evaluatedIndexes.push(new Map(selections.map(([key, { index }]) => [key, index])));
    return { ...evaluation, conditions: selections.map(([, { condition }]) => condition) };
  };

  const evaluations: CandidateEvaluations<T>['evaluations'] = [evaluateWith(() => 0)];
  for (let round = 1; round < maxCount; round++)
    evaluations.push(evaluateWith((_, isDependent) => (isDependent ? 0 : round)));

  const counts = [...countsByKey].filter(([, count]) => count > 1);
  const keyCount = countsByKey.size;
  const combinationCount = counts.reduce((product, [, count]) => product * count, 1);
  if (counts.length <= 1) return { evaluations, isExhaustive: true };
  if (combinationCount > MAX_COMBINATIONS || combinationCount * countTargets(evaluations[0]) > MAX_COMBINED_TARGETS)
    return { evaluations, isExhaustive: false };
  for (let combination = 0; combination < combinationCount; combination++) {
    const strategy = createCombinationStrategy(counts, combination);
    const isEvaluated = evaluatedIndexes.some((indexes) =>
      indexes.entries().every(([key, index]) => strategy(key, false) === index),
    );
    if (!isEvaluated) evaluations.push(evaluateWith(strategy));
  }
  return { evaluations, isExhaustive: countsByKey.size === keyCount };
}
