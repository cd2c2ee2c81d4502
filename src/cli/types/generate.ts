import { execa } from "execa";
import { pythonPackageDir } from "../../environment/index.js";
import { TensorspanError } from "../../errors.js";
import { resolveInterpreter } from "../../setup/interpreter.js";

export type Generated = { text: string; warnings: [path: string, line: number, message: string][] } | { error: string };

const PROGRAM = `
import sys
if sys.version_info < (3, 11):
    sys.exit("It is Python %d.%d, and 3.11 or later is needed." % sys.version_info[:2])
sys.path.insert(0, sys.argv[1])
from tensorspan._declarations.main import main
main(sys.argv[2:])
`;

/** One result for each absolute path or module's name. */
export async function generate(sources: readonly string[], python: string | undefined): Promise<Generated[]> {
  const { path } = await resolveInterpreter({ python });
  // Isolated and without site, so that no file of the project or its environment is imported.
  const args = ["-I", "-S", "-W", "ignore", "-c", PROGRAM, pythonPackageDir, ...sources];
  const result = await execa(path, args, { reject: false, stdin: "ignore" });
  if (!result.failed && result.stdout.startsWith("[")) return JSON.parse(result.stdout);
  const reason = result.stderr || result.originalMessage || "It gave no result. Is it Python?";
  throw new TensorspanError("ERR_SETUP", `Cannot read the modules with ${path}:\n${reason}`);
}
