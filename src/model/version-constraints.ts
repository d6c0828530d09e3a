/** Terraform's version constraints differ from npm's: `~> 1.2` allows 1.9, and a bare `1.2` is exactly 1.2.0. */

interface Version {
  numbers: [number, number, number];
  prerelease: string;
}

interface Bound {
  operator: string;
  version: Version;
}

const CONSTRAINT = /^(=|!=|>=|<=|>|<|~>)?\s*(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:-([\w.-]+))?(?:\+[\w.-]+)?$/;

function createVersion(major: number, minor: number, patch: number): Version {
  return { numbers: [major, minor, patch], prerelease: '' };
}

function compareVersions(left: Version, right: Version): number {
  const numericOrder = left.numbers
    .map((number, position) => number - (right.numbers[position] ?? 0))
    .find((difference) => difference !== 0);
  if (numericOrder) return numericOrder;
  if (!left.prerelease || !right.prerelease) return right.prerelease.length - left.prerelease.length;
  const [leftParts, rightParts] = [left.prerelease.split('.'), right.prerelease.split('.')];
  const position = leftParts.findIndex((part, index) => part !== rightParts[index]);
  const [leftPart, rightPart] = [leftParts[position], rightParts[position]];
  if (leftPart === undefined || rightPart === undefined) return leftParts.length - rightParts.length;
  return Number(leftPart) - Number(rightPart) || (leftPart < rightPart ? -1 : 1);
}

/** Parses `constraint`. An invalid part is skipped, so it is never reported as a conflict. */
function parseBounds(constraint: string): Bound[] {
  return constraint.split(',').flatMap((part): Bound[] => {
    const [match, operator = '=', major, minor = 0, patch, prerelease = ''] = CONSTRAINT.exec(part.trim()) ?? [];
    if (!match) return [];
    const version = { ...createVersion(Number(major), Number(minor), Number(patch ?? 0)), prerelease };
    if (operator !== '~>') return [{ operator, version }];
    const upperBound =
      patch === undefined ? createVersion(Number(major) + 1, 0, 0) : createVersion(Number(major), Number(minor) + 1, 0);
    return [
      { operator: '>=', version },
      { operator: '<', version: upperBound },
    ];
  });
}

function satisfiesBound(candidate: Version, { operator, version }: Bound): boolean {
  const order = compareVersions(candidate, version);
  if (operator === '!=') return order !== 0;
  return operator.includes(order === 0 ? '=' : order < 0 ? '<' : '>');
}

/** Checks whether any version, published or not, satisfies all `constraints`. A prerelease must be named exactly. */
export function canSatisfyConstraints(constraints: string[]): boolean {
  const bounds = [...new Set(constraints)].flatMap(parseBounds);
  // The lowest satisfying version, if there is one, is at a bound or one patch release above it.
  const candidates = bounds.flatMap(({ operator, version }) => {
    const [major, minor, patch] = version.numbers;
    return [
      ...(operator === '=' ? [version] : []),
      createVersion(major, minor, patch),
      createVersion(major, minor, patch + 1),
    ];
  });
  return [createVersion(0, 0, 0), ...candidates].some((candidate) =>
    bounds.every((bound) => satisfiesBound(candidate, bound)),
  );
}
