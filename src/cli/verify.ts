import type { Command } from "commander";
import { examples } from "./options.js";
import { headerOption, type SourceFlags, toHeaders } from "./sources.js";

export function addVerifyCommand(program: Command): void {
  program
    .command("verify")
    .summary("check checkpoints for damage")
    .description(
      "Checks each checkpoint's structure, decodes its tensors and compares every checksum that it has. A changed " +
        "value shows only in a tensor that has a checksum, so the result says how many do. Exits with 1 for damage, " +
        "and 3 for a file that cannot be checked.",
    )
    .argument("<paths...>", "checkpoints, shard indexes, models' folders or http(s) URLs")
    .addOption(headerOption())
    .option("--json", "print the results as JSON")
    .addHelpText(
      "after",
      examples(
        ["Check a download", "verify model/"],
        ["List the damaged ones", "verify runs/*.pt --json | jq -r '.files[] | select(.status == \"damaged\").path'"],
      ),
    )
    .action(async (paths: string[], flags: SourceFlags & { json?: boolean }) => {
      const { verify } = await import("./verify/run.js");
      await verify(paths, toHeaders(flags), flags.json ?? false);
    });
}
