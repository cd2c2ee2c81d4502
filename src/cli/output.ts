import { stderrColor } from "./color.js";
import { Exit } from "./exit.js";
import { toJson } from "./json.js";
import { escape } from "./text.js";

let isOpen = true;

/** A reader that has left, as `head` does, ends the output but not the work, so that the exit code stays true. */
export function watchStreams(): void {
  process.stderr.on("error", () => {});
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (isOpen && error.code !== "EPIPE") {
      printError(`Cannot write the output: ${error.message}`);
      process.once("exit", () => (process.exitCode = Exit.failure));
    }
    isOpen = false;
  });
}

/** A line, or several, on stdout. The caller has escaped them. */
export function print(lines: string | readonly string[] = ""): void {
  if (typeof lines !== "string" && lines.length === 0) return;
  if (isOpen) process.stdout.write(`${typeof lines === "string" ? lines : lines.join("\n")}\n`);
}

export function printJson(value: unknown): void {
  print(toJson(value));
}

/** On stderr. Escapes the message. */
export function warn(message: string): void {
  process.stderr.write(`${stderrColor.yellow("warning:")} ${escape(message)}\n`);
}

/** On stderr. Escapes each line. */
export function printError(...lines: string[]): void {
  process.stderr.write(`${stderrColor.red("tensorspan:")} ${lines.map(escape).join("\n")}\n`);
}
