import { execa } from "execa";
import { expect } from "vitest";
import { python, root } from "../support.js";

const DECIMAL = /\d+\.\d+/g;

/** Runs examples/NAME and NAME_oracle.py, and gives the example's lines. Their numbers may differ by `tolerance`. */
export async function expectOutputOfOracle(name: string, tolerance: number): Promise<string[]> {
  const { stdout: expected } = await execa(python, [`test/examples/${name}_oracle.py`], { cwd: root });
  const { stdout } = await execa(process.execPath, ["--import=tsx", `examples/${name}/main.ts`], { cwd: root });
  expect(stdout.replaceAll(DECIMAL, "#")).toBe(expected.replaceAll(DECIMAL, "#"));
  const numbers = expected.match(DECIMAL).map(Number);
  const errors = stdout.match(DECIMAL).map((number, index) => Math.abs(Number(number) - numbers[index]));
  expect(Math.max(...errors), `${stdout}\n\nbut Python printed\n\n${expected}\n`).toBeLessThanOrEqual(tolerance);
  return stdout.split("\n");
}
