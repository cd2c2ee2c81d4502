import type { Command } from "commander";
import { examples } from "../options.js";
import type { TypesOptions } from "./run.js";

export function addTypesCommand(program: Command): void {
  program
    .command("types")
    .summary("write TypeScript declarations for Python modules")
    .description(
      "Writes declarations from a module's annotations and docstrings: jobs.py gives jobs.d.ts, which exports Jobs " +
        "for py.import<Jobs>(). It reads the source and never runs it, and replaces only files that it generated.",
    )
    .argument("<modules...>", "Python files, packages' folders, or the names of installed modules")
    .option(
      "-o, --output <path>",
      "the .ts file to write, or a folder (default: beside each file, or the current folder)",
    )
    .option("--check", "write nothing, and exit with 1 if a file is stale or missing")
    .option("--python <path>", "the interpreter that finds and parses the source (default: the one that spawn() finds)")
    .addHelpText(
      "after",
      examples(
        ["Write jobs.d.ts", "types jobs.py"],
        ["Write sklearn.pipeline.d.ts", "types sklearn.pipeline"],
        ["Fail a build on stale ones", "types py/*.py -o src/py --check"],
      ),
    )
    .action(async (modules: string[], options: TypesOptions) => {
      const { types } = await import("./run.js");
      await types(modules, options);
    });
}
