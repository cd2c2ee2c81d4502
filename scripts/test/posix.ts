// `npm run test:posix`: the bridge and checkpoint suites, on binaries that have none of Linux's extras.
import { join, resolve } from "node:path";
import { buildWithTests, compile } from "../build.js";
import { exitIfAny, failuresOf } from "../commands.js";
import { copyCheckoutInto } from "./copy.js";
import { ctest, vitest } from "./runners.js";

const TYPESCRIPT_TESTS = ["bridge", "checkpoint", "conformance", "connect", "memory", "process", "protocol"];
const PYTHON_TESTS = ["python/tests", "--ignore=python/tests/gpu", "-m", "not network"];

/** With arguments, runs only vitest, and passes them on. */
export async function runOnPosixBackend(args: string[]): Promise<void> {
  const buildDir = resolve("build-posix");
  const settings = { TENSORSPAN_OS: "posix", TENSORSPAN_PACKAGE_DIR: join(buildDir, "package") };
  const [tools] = await Promise.all([buildWithTests({ buildDir, settings }), compile()]);
  const place = await copyCheckoutInto(buildDir, "checkout");
  const everything = [
    ctest(tools.ctest, [], buildDir),
    vitest(TYPESCRIPT_TESTS.map((folder) => `test/${folder}/`)),
    [".venv/bin/python", "-m", "pytest", "-q", ...PYTHON_TESTS] as const,
  ];
  exitIfAny(await failuresOf(args.length > 0 ? [vitest(args)] : everything, place));
}
