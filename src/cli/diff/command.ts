import { type Command, InvalidArgumentError } from "commander";
import { Exit } from "../exit.js";
import { collect, examples } from "../options.js";
import { print, printError, printJson } from "../output.js";
import { withProgress } from "../progress.js";
import { headerOption } from "../sources.js";
import { plural } from "../text.js";
import type { DiffOptions } from "./compare.js";

function toTolerance(text: string): number {
  const value = Number(text);
  if (text.trim() !== "" && Number.isFinite(value) && value >= 0) return value;
  throw new InvalidArgumentError("Expected a number that is not negative, such as 1e-5.");
}

export function addDiffCommand(program: Command): void {
  program
    .command("diff")
    .summary("compare two checkpoints, of any formats")
    .description(
      "Compares the names, shapes, dtypes and values of the tensors, and any other values that were saved. Values " +
        "must be exactly equal, unless a tolerance is given: then |a - b| <= atol + rtol * |b| is enough, and dtypes " +
        "may differ. Exits with 1 when they differ, and with 3 when something cannot be read.",
    )
    .argument("<a>", "a file, a shard index, a model's folder or an http(s) URL")
    .argument("<b>", "another, which --rtol is relative to")
    .option("--atol <number>", "absolute tolerance", toTolerance)
    .option("--rtol <number>", "relative tolerance", toTolerance)
    .option("-f, --filter <pattern>", "compare only the names that match; may be repeated", collect)
    .option("--metadata", "list the differences in metadata, and count them")
    .addOption(headerOption())
    .option("--json", "print JSON, with a result for every tensor")
    .addHelpText(
      "after",
      examples(
        ["Check that a conversion changed nothing", "diff model.pt model.safetensors"],
        ["Check a cast to bfloat16", "diff small.safetensors model.safetensors --rtol 0.004"],
        ["See what training changed in one layer", "diff before.pt after.pt --filter layers.3"],
      ),
    )
    .action(async (a: string, b: string, options: DiffOptions & { json?: boolean }) => {
      const [{ diff }, { report }] = await Promise.all([import("./compare.js"), import("./report.js")]);
      const found = await withProgress("Comparing", (watched) => diff(a, b, options, watched));
      if (options.json) printJson(found);
      else print(report(found, options.metadata ?? false));
      const { unreadable } = found.counts;
      if (unreadable > 0) printError(`${plural(unreadable, "tensor")} could not be compared.`);
      process.exitCode = unreadable > 0 ? Exit.failure : found.equal ? Exit.success : Exit.finding;
    });
}
