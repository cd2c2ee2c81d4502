// Importing this file chooses the driver for this process and its workers, and makes every violation fail a test.
import { appendFileSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, afterEach, test } from "vitest";
import { packageRoot } from "../../src/environment/paths.js";

/** True under `npm run test:gpu`. */
export const onHardware = process.env.TENSORSPAN_TEST_GPU === "1";
/** For a case that needs the test driver's controls or counters. */
export const driverTest = onHardware ? test.skip : test;
/** For a case that needs a real GPU, such as one with PyTorch. */
export const hardwareTest = onHardware ? test : test.skip;

export const buildDir = resolve(packageRoot, process.env.TENSORSPAN_BUILD_DIR || "build");
/** Where a worker finds cuda_arrays.py. */
export const standInDir = join(packageRoot, "python/tests/gpu");

const folder = mkdtempSync(join(tmpdir(), "tensorspan-gpu-"));
const controls = join(folder, "controls");
const violations = join(folder, "violations");
writeFileSync(controls, "");
writeFileSync(violations, "");
let violationsTaken = 0;

if (!onHardware) {
  const library = join(buildDir, "libtest_driver.so");
  if (!existsSync(library)) throw new Error(`${library} is missing. Run \`npm run build:native -- test_driver\`.`);
  process.env.TENSORSPAN_CUDA_LIBRARY = library;
  process.env.TEST_DRIVER_DIR = folder;
  delete process.env.CUDA_VISIBLE_DEVICES;
}

/** Gives a process a command from driver/README.md, which holds from its next call to the end of the test. */
export function control(command: string, pid: number | "all" = process.pid) {
  appendFileSync(controls, `${pid} ${command}\n`);
}

/** The environment for a new process that starts with these commands. */
export function driverEnv(...commands: string[]) {
  return { TEST_DRIVER_CONTROLS: commands.join(";") };
}

/** A process's counters, which driver/README.md lists. One that was never touched reads as 0. */
export function counters(pid = process.pid): Record<string, number> {
  const path = join(folder, String(pid));
  const bytes = existsSync(path) ? readFileSync(path) : Buffer.alloc(0);
  const values = {};
  for (let at = 0; bytes[at]; at += 64) {
    values[bytes.toString("latin1", at, bytes.indexOf(0, at))] = Number(bytes.readBigInt64LE(at + 56));
  }
  return new Proxy(values, { get: (_, name) => values[name] ?? (typeof name === "string" ? 0 : undefined) });
}

/** The violations of every process since the last call. Those that a test takes do not fail it. */
export function takeViolations(): string[] {
  const lines = readFileSync(violations, "utf8").split("\n").slice(violationsTaken, -1);
  violationsTaken += lines.length;
  return lines;
}

function failOn(lines: string[]) {
  if (lines.length > 0) throw new Error(`The test driver saw violations of CUDA's rules:\n${lines.join("\n")}`);
}

afterEach(() => {
  control("reset", "all");
  failOn(takeViolations());
});

afterAll(() => {
  const late = takeViolations();
  rmSync(folder, { recursive: true });
  failOn(late);
});
