function toSource(pattern: string): string {
  const source = pattern.replace(/\*+|[$()+.?[\\\]^{|}]/g, (token) =>
    token.startsWith("*") ? ".*" : token === "?" ? "." : `\\${token}`,
  );
  return /[*?]/.test(pattern) ? `^${source}$` : `(?:^|[./])${source}(?:$|[./])`;
}

/**
 * Whether a name matches any of the patterns. One with `*` (any text) or `?` (any character) must match the whole name.
 * One without matches whole parts between dots or slashes, anywhere: `layers.1` finds `model.layers.1.bias`, and not
 * `model.layers.10.bias`.
 */
export function matcher(patterns: readonly string[]): (name: string) => boolean {
  const expressions = patterns.map((pattern) => new RegExp(toSource(pattern), "su"));
  return (name) => expressions.some((expression) => expression.test(name));
}
