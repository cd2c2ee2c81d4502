import { expect, test } from "vitest";
import { pathTo, writeByHand } from "../checkpoint/support.js";
import { cliJson } from "../cli/support.js";

test("diff finds one byte past 4 GiB, in little memory", async () => {
  const size = 2 ** 32 + 64;
  const [a, b] = [pathTo("a.safetensors"), pathTo("b.safetensors")];
  const header = { big: { dtype: "U8", shape: [size], data_offsets: [0, size] } };
  writeByHand(a, header, size, []);
  writeByHand(b, header, size, [[2 ** 32 + 5, Uint8Array.of(9)]]);
  const peak = encodeURIComponent("process.on('exit', () => console.error(process.resourceUsage().maxRSS))");
  const { json, stderr } = await cliJson(["diff", a, b], {
    env: { NODE_OPTIONS: `--import=data:text/javascript,${peak}` },
  });
  expect(json.tensors[0].elements).toMatchObject({ count: 1, largest: 9, largestAt: [2 ** 32 + 5] });
  expect(Number(stderr)).toBeLessThan(400 * 1024);
});
