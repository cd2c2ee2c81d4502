import { CommanderError } from "commander";
import { nameOfUrl } from "../checkpoint/sources/url-names.js";
import { TensorspanError } from "../errors.js";
import { Exit, UsageError } from "./exit.js";
import { printError, printJson } from "./output.js";
import { Interrupted } from "./signals.js";

/** Their messages lay out commands to run. In any other, a line break came from a file or a path. */
const MULTILINE = new Set(["ERR_SETUP", "ERR_NOT_BUILT", "ERR_PYTHON_NOT_FOUND", "ERR_MISSING_MODULE", "ERR_INTERNAL"]);
/** `convert` lists what it refuses, a line for each reason. */
const REFUSALS = /^Cannot convert \d+ tensors to \w+:\n/;

function explain(error: unknown): { code: string; message: string } {
  if (error instanceof TensorspanError) return { code: error.code, message: error.message };
  if (error instanceof UsageError) return { code: "ERR_USAGE", message: error.message };
  if (error instanceof CommanderError) {
    const message = error.message.replace(/^error: /, "").replace("\n(Did you", " (Did you");
    // Commander repeats the arguments that it refuses, and a misspelt option may have a header as its value.
    const shown = message.replace(/^(unknown option '--[^=']*)=.*'/s, "$1'").replace(/https?:\/\/[^\s']+/gi, nameOfUrl);
    return { code: "ERR_USAGE", message: shown };
  }
  if (error instanceof Error && "syscall" in error) return { code: "ERR_FILE", message: error.message };
  // A bug, whose stack is worth seeing.
  return { code: "ERR_INTERNAL", message: (error instanceof Error && error.stack) || String(error) };
}

/** Reports what a command threw, and gives the exit code. */
export function reportFailure(error: unknown, asJson: boolean): number {
  if (error instanceof Interrupted) return error.exitCode;
  // It has printed the help or the version.
  if (error instanceof CommanderError && error.exitCode === 0) return Exit.success;
  if (error instanceof CommanderError && error.code === "commander.help") return Exit.usage;

  const { code, message } = explain(error);
  printError(...(MULTILINE.has(code) || REFUSALS.test(message) ? message.split("\n") : [message]));
  if (asJson) printJson({ error: { code, message } });
  return code === "ERR_USAGE" || code === "ERR_INVALID_ARGUMENT" ? Exit.usage : Exit.failure;
}
