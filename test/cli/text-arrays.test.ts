import { expect, test } from "vitest";
import { convert, tensor } from "../../src/index.js";
import { cli, cliJson, saved } from "./support.js";

const STATE = { names: ["cat", "dog"], grid: [[["a"]], [["b"]]] };

test("inspects and verifies arrays of text", async () => {
  const path = await saved("x.npz", { ...STATE, x: tensor([1]) });
  const [inspected, verified] = await Promise.all([cli(["inspect", "--stats", path]), cli(["verify", path])]);
  expect(inspected).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/names .*str.*\[2\]/) });
  expect(verified.exitCode).toBe(0);
});

test("compares arrays of text by their strings, also with another format's lists", async () => {
  const [path, changed] = [await saved("a.npz", STATE), await saved("b.npz", { ...STATE, names: ["cat", "horse"] })];
  await convert(path, `${path}.safetensors`, { sync: false });
  const [differing, converted, across] = await Promise.all([
    cli(["diff", path, changed]),
    cliJson(["diff", path, `${path}.safetensors`]),
    cliJson(["diff", `${path}.safetensors`, changed]),
  ]);
  expect(differing).toMatchObject({ exitCode: 1, stdout: expect.stringContaining("1 of 2 strings differs") });
  expect(converted.json.equal).toBe(true);
  expect(across.json).toMatchObject({ tensors: [], values: [{ name: "names", b: ["cat", "horse"] }] });
});
