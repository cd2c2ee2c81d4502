import type { Command } from "../src/setup/command.js";

// These are no devDependencies, because npm would then download them for everyone who installs from a git URL.
const TOOLS = {
  "api-extractor": "@microsoft/api-extractor@7.61.0",
  attw: "@arethetypeswrong/cli@0.18.5",
  publint: "publint@0.3.25",
};

/** The command for a checker of the package, which npm fetches on first use. */
export function tool(name: keyof typeof TOOLS): Command {
  return ["npm", "exec", "--yes", "--prefer-offline", "--package", TOOLS[name], "--", name];
}
