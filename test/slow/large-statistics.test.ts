import { readFileSync } from "node:fs";
import { execa } from "execa";
import { expect, test } from "vitest";
import { pathTo, writeByHand } from "../checkpoint/support.js";
import { BIN } from "../cli/support.js";

test("reads a tensor past 4 GiB in little memory", async () => {
  const [path, report] = [pathTo("big.safetensors"), pathTo("peak")];
  const size = 2 ** 32 + 8;
  const header = { big: { dtype: "F64", shape: [size / 8], data_offsets: [0, size] } };
  writeByHand(path, header, size, [[size - 8, new Uint8Array(Float64Array.of(7).buffer)]]);
  const notePeak = `data:text/javascript,import fs from "node:fs";
    process.on("exit", () => fs.writeFileSync(${JSON.stringify(report)}, fs.readFileSync("/proc/self/status")));`;
  const { stdout } = await execa(process.execPath, ["--import", notePeak, BIN, "inspect", path, "--stats", "--json"]);
  expect(JSON.parse(stdout).tensors[0].stats).toMatchObject({ min: 0, max: 7, finite: size / 8 });
  expect(Number(/VmHWM:\s+(\d+)/.exec(readFileSync(report, "utf8"))![1])).toBeLessThan(256 * 1024);
});
