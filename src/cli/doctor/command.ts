import type { Command } from "commander";
import { Exit } from "../exit.js";
import { examples } from "../options.js";
import { print, printJson } from "../output.js";
import type { Check } from "./check.js";

export function addDoctorCommand(program: Command): void {
  program
    .command("doctor")
    .summary("check the installation, and say how to fix it")
    .description(
      "Checks the Python that spawn() finds from here, its packages, the native code, shared memory, zero-copy " +
        "calls and the GPU, and gives a fix for each problem. It installs nothing. Exits with 1 if there is a problem.",
    )
    .option("--json", "print JSON")
    .addHelpText(
      "after",
      examples(["Check this project", "doctor"], ["Keep the findings for a bug report", "doctor --json > doctor.json"]),
    )
    .action(async ({ json }: { json?: boolean }) => {
      const [{ runChecks }, report] = await Promise.all([import("./checks.js"), import("./report.js")]);
      const checks: Check[] = [];
      for await (const check of runChecks()) {
        checks.push(check);
        if (!json) print(report.reportCheck(check));
      }
      const ok = checks.every(({ status }) => status !== "problem");
      if (json) printJson({ ok, checks });
      else print(["", report.reportTotals(checks)]);
      process.exitCode = ok ? Exit.success : Exit.finding;
    });
}
