import type { Command } from "commander";

export function addSetupCommand(program: Command): void {
  program
    .command("setup")
    .summary("prepare Python and the native code for this project")
    .description(
      "Adds the packages that a worker needs to the Python environment that spawn() finds from here, or to a new " +
        ".venv where there is none, and builds the native code unless it already loads. No installed package " +
        "changes version.",
    )
    .argument("[packages...]", "more Python packages to install, such as torch")
    .action(async (packages: string[]) => {
      const { setUpProject } = await import("../setup/project.js");
      const python = await setUpProject(process.cwd(), packages, { env: process.env, verbose: true });
      console.log(`Ready. Workers will run on ${python.path} (Python ${python.version}).`);
    });
}
