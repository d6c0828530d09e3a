// biome-ignore-all lint/suspicious/noTemplateCurlyInString: HCL syntax
import * as fc from 'fast-check';

/** Declares the variables that the generated expressions refer to: typed collections and typed nulls. */
export const TYPED_VARIABLES = Object.entries({
  no_string: ['string', 'null'],
  no_number: ['number', 'null'],
  no_list: ['list(string)', 'null'],
  names: ['list(string)', '["b", "a"]'],
  no_names: ['list(string)', '[]'],
  numbers: ['list(number)', '[22, 1]'],
  no_numbers: ['set(number)', '[]'],
  tags: ['map(string)', '{ a = "1" }'],
  no_tags: ['map(string)', '{}'],
  groups: ['map(list(string))', '{ a = ["a"], b = [] }'],
  loose: ['list(object({ a = any, b = optional(string) }))', '[{ a = 1 }, { a = "a", b = 2 }]'],
  record: ['object({ a = optional(string), b = optional(list(number), []) })', '{}'],
})
  .map(([name, [type, value]]) => `variable "${name}" {\n type = ${type}\n default = ${value}\n}\n`)
  .join('');

/** `@s`, `@n`, `@b`, `@l`, `@m` and `@v` stand for a string, number, bool, list or set, map, and any value. */
const GRAMMAR: Record<string, { plain: string; nested: string }> = {
  s: {
    plain: String.raw`"" | "a" | "b" | "1" | "true" | "a,B c" | " 2\n" | "e\u0301" | "\u00e9" | "\u0301" | var.no_string | var.record.a`,
    nested: `"\${@v}-\${@s}" | tostring(@v) | join(@s, @l) | upper(@s) | title(@s) | strrev(@s) | substr(@s, @n, @n)
      | replace(@s, @s, @s) | trim(@s, @s) | chomp(@s) | trimspace(@s) | format("%v %s", @v, @v) | format("%5.1f|%03d", @n, @n)
      | jsonencode(@v) | yamlencode(@v) | urlencode(@s) | base64encode(@s) | (@b ? @s : @n) | coalesce(@s, @n)
      | cidrsubnet("10.0.0.0/16", @n, @n) | cidrhost("10.0.0.0/28", @n) | "%{ for k, v in @l }\${k}\${v}%{ endfor }"`,
  },
  n: {
    plain: '0 | 1 | 2 | 3 | 22 | -1 | 0.1 | 2.5 | 9007199254740993 | var.no_number',
    nested: `(@n + @n) | (@n - @n) | (@n * @n) | (@n / @n) | (@n % @n) | length(@v) | tonumber(@s) | floor(@n) | ceil(@n)
      | max(@n, @n) | sum(@l) | index(@l, @v) | signum(@n) | pow(@n, @n) | parseint(@s, 16)`,
  },
  b: {
    plain: 'true | false',
    nested: `(@v == @v) | (@l == @l) | (@m == @m) | (@s == @s) | (@n < @n) | (@b && @b) | (@b || @b) | !@b | contains(@l, @v)
      | alltrue(@l) | anytrue(@l) | tobool(@s) | startswith(@s, @s)`,
  },
  l: {
    plain:
      '[] | ["a"] | ["b", "a"] | [22, 1] | [1, "a"] | var.names | var.no_names | var.numbers | var.no_numbers | var.no_list | var.loose',
    nested: `[@v] | [@v, @v] | [@s, @n] | tolist(@l) | toset(@l) | (@b ? @l : @l) | concat(@l, @l) | flatten([@l, @v]) | compact(@l)
      | distinct(@l) | reverse(@l) | sort(@l) | slice(@l, 0, 1) | keys(@m) | values(@m) | split(@s, @s) | range(@n) | (@v)[*]
      | [for v in @l : v] | coalescelist(@l, @l) | chunklist(@l, @n) | setunion(@l, @l) | setsubtract(@l, @l)
      | setintersection(@l, @l) | setproduct(@l, @l) | formatlist("%v", @l) | regexall("[a-z]", @s) | matchkeys(@l, @l, @l)`,
  },
  m: {
    plain: '{} | { a = "1" } | { a = 1, b = true } | var.tags | var.no_tags | var.groups | var.record',
    nested: `{ a = @v } | { a = @v, b = @v } | { (@s) = @n } | tomap(@m) | (@b ? @m : @m) | merge(@m, @m) | zipmap(@l, @l)
      | transpose(@m) | { for k, v in @m : k => v } | { for v in @l : v => 1... }`,
  },
  v: {
    plain: '@s | @n | @b | @l | @m | null',
    nested: `@s | @n | @b | @l | @m | (@b ? @v : @v) | coalesce(@v, @v) | lookup(@m, @s, @v) | element(@l, @n) | one(@l) | (@l)[@n]
      | (@m).a | jsondecode(jsonencode(@v)) | yamldecode(yamlencode(@v))`,
  },
};

export async function generateExpressions(count: number, seed: number) {
  const choices = (
    await fc.sample(fc.iterator(fc.noBias(fc.nat()), { minLength: Infinity }), { seed, numRuns: 1 })
  )[0]!;
  const generateExpression = (typeCode: string, depth: number): string => {
    const productions = GRAMMAR[typeCode]![depth > 0 ? 'nested' : 'plain'].split(/\s+\| /);
    const production = productions[choices.next().value % productions.length]!;
    return production.replace(/@(\w)/g, (_, innerTypeCode) =>
      generateExpression(innerTypeCode, choices.next().value % Math.max(1, depth)),
    );
  };
  return [...new Set(Array.from({ length: count }, (_, index) => generateExpression('snblmv'[index % 6]!, 3)))];
}
