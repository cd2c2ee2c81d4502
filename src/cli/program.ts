// A command's module declares its options, and imports its work only when it runs. So each starts quickly, and help,
// setup and doctor work without the addon.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { packageRoot } from "../environment/paths.js";
import { addConvertCommand } from "./convert.js";
import { addDiffCommand } from "./diff/command.js";
import { addDoctorCommand } from "./doctor/command.js";
import { addInspectCommand } from "./inspect.js";
import { examples } from "./options.js";
import { addSetupCommand } from "./setup.js";
import { addTypesCommand } from "./types/command.js";
import { addVerifyCommand } from "./verify.js";

const EXIT_CODES = `
Exit codes:
  0  success
  1  a difference, damage or a problem was found
  2  wrong usage
  3  a file cannot be read, written or converted`;

const manifest: { version: string; description: string } = JSON.parse(
  readFileSync(join(packageRoot, "package.json"), "utf8"),
);

export const program: Command = new Command("tensorspan")
  .description(manifest.description)
  .version(manifest.version)
  // Lets a command have a --version of its own.
  .enablePositionalOptions()
  .exitOverride()
  .configureOutput({ outputError: () => {} })
  .addHelpText(
    "after",
    examples(
      ["What is in a checkpoint", "inspect model.safetensors"],
      ["The options of one command, with examples", "inspect --help"],
    ),
  )
  .addHelpText("after", EXIT_CODES);

addInspectCommand(program);
addVerifyCommand(program);
addConvertCommand(program);
addDiffCommand(program);
addTypesCommand(program);
addDoctorCommand(program);
addSetupCommand(program);
