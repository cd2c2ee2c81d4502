import { color } from "../color.js";
import { padEnd, terminalWidth, wrap } from "../columns.js";
import { escape, plural } from "../text.js";
import type { Check } from "./check.js";

const TITLES: Readonly<Record<string, string>> = {
  interpreter: "Interpreter",
  packages: "Packages",
  optional: "Optional",
  extension: "Extension",
  addon: "Addon",
  "shared-memory": "Shared memory",
  limits: "Limits",
  worker: "Worker",
  numpy: "NumPy",
  torch: "PyTorch",
  gpu: "GPU",
};

const MARKS: Record<Check["status"], string> = {
  ok: color.green("✓"),
  absent: color.dim("-"),
  skipped: color.dim("-"),
  warning: color.yellow("!"),
  problem: color.red("✗"),
};

const COLUMN = 17;
const NARROWEST_TABLE = 60;

function linesOf(text: string): string[] {
  return text.split("\n").map((line) => escape(line.trim()));
}

export function reportCheck({ id, status, message, fix }: Check): string[] {
  const width = terminalWidth();
  const title = `${MARKS[status]} ${color.bold(TITLES[id] ?? id)}`;
  const isTable = width >= NARROWEST_TABLE;
  const indent = " ".repeat(isTable ? COLUMN : 2);
  const lines = linesOf(message).flatMap((line, at) =>
    wrap(line, width, indent, at === 0 && isTable ? padEnd(title, COLUMN) : indent),
  );
  // A fix is left for the terminal to wrap, so that its command can be copied in one piece.
  const fixes = fix === undefined ? [] : linesOf(fix).map((line) => `${indent}${color.cyan("Fix:")} ${line}`);
  return [...(isTable ? [] : [title]), ...lines, ...fixes];
}

export function reportTotals(checks: readonly Check[]): string {
  const count = (wanted: Check["status"]): number => checks.filter(({ status }) => status === wanted).length;
  const warnings = count("warning") > 0 ? `, ${plural(count("warning"), "warning")}` : "";
  if (count("problem") === 0) return color.green(`No problems${warnings}.`);
  return color.red(`${plural(count("problem"), "problem")}${warnings}.`);
}
