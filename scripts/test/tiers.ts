// What `npm test`, `npm run test:marked` and `npm run test:full` each run.
import type { Command } from "../../src/setup/command.js";
import { build } from "../build.js";
import { runAll } from "../commands.js";
import { ctest, pytest, vitest } from "./runners.js";

const FORMAT_TESTS = "python/tests/formats";
const npmRun = (...args: string[]): Command => ["npm", "run", ...args];
const overZeromq = (command: Command): Command => ["env", "TENSORSPAN_TRANSPORT=zeromq", ...command];

/** Runs every test that needs no network and is not marked slow. */
export async function runQuickTests(): Promise<void> {
  const tools = await build();
  const quick = ["-q", "-m", "not slow and not network"];
  await runAll(
    {
      // The runners share the cores, since each spends much of its time waiting for one process.
      together: [
        vitest(["--tags-filter", "!slow && !network"]),
        pytest([...quick, FORMAT_TESTS]),
        pytest([...quick, "--ignore", FORMAT_TESTS]),
      ],
    },
    ctest(tools.ctest, ["--progress"]),
  );
}

/** Runs the tests that `runQuickTests` leaves out for their marks. */
export async function runMarkedTests(): Promise<void> {
  await build(["test_fixtures"]);
  await runAll({ together: [vitest(["--tags-filter", "slow || network"]), pytest(["-q", "-m", "slow or network"])] });
}

export async function runEverything(): Promise<void> {
  await runAll(
    ...["lint", "start", "test", "test:marked", "test:slow"].map((script) => npmRun(script)),
    overZeromq(npmRun("test", "--", "test/bridge", "test/memory", "test/process")),
    overZeromq(npmRun("test", "--", "test/slow/memory/born-shared", "test/slow/memory/growth")),
    ...["posix", "docs", "ray", "examples", "install", "sanitize"].map((part) => npmRun(`test:${part}`)),
    npmRun("fuzz", "--", "--seconds", "30"),
  );
}
