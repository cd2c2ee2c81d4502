import { execa } from "execa";
import { expect, test } from "vitest";
import { root } from "../support.js";

test("Remote<T> accepts right calls and refuses wrong ones", async () => {
  const options = { cwd: root, preferLocal: true, reject: false };
  const { stdout, exitCode } = await execa("tsc", ["--project", "test/bridge/fixtures"], options);
  expect({ stdout, exitCode }).toEqual({ stdout: "", exitCode: 0 });
});
