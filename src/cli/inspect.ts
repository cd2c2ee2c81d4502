import type { Command } from "commander";
import type { InspectOptions } from "./inspect/run.js";
import { collect, examples } from "./options.js";
import { headerOption } from "./sources.js";

export function addInspectCommand(program: Command): void {
  program
    .command("inspect")
    .summary("show what a checkpoint holds")
    .description(
      "Shows a checkpoint's tensors, metadata and other values as a tree, with totals. Only --stats reads the " +
        "tensors' data, and nothing in the file is run.",
    )
    .argument("<path>", "a checkpoint, a shard index, a model's folder or an http(s) URL")
    .option("-f, --filter <pattern>", "only names that have this part, or match this with * and ?; may repeat", collect)
    .option("-s, --stats", "add each tensor's min, max, mean, NaN and infinity counts and histogram")
    .option("-a, --all", "show every layer, item and character")
    .option("--flat", "list every tensor under its full name, not as a tree")
    .addOption(headerOption())
    .option("--json", "print everything as JSON")
    .addHelpText(
      "after",
      examples(
        ["Names, shapes, dtypes and sizes", "inspect model.safetensors"],
        ["The values in one layer", "inspect model.gguf --filter blk.0 --stats"],
        ["Every bias, by its full name", "inspect checkpoint.pt --filter '*.bias' --flat"],
        ["The number of parameters", "inspect model/ --json | jq .totals.parameters"],
      ),
    )
    .action(async (path: string, options: InspectOptions) => {
      const { inspect } = await import("./inspect/run.js");
      await inspect(path, options);
    });
}
