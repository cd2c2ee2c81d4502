/** The parser of an option that may be repeated. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

/** For `addHelpText("after", ...)`. Each is what it does, and the arguments that follow `tensorspan`. */
export function examples(...list: [purpose: string, args: string][]): string {
  return `\nExamples:\n${list.map(([purpose, args]) => `  # ${purpose}\n  tensorspan ${args}`).join("\n\n")}`;
}
