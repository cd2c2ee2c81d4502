import { expect, test } from "vitest";
import { MiB } from "../../process/support.js";
import { runProgram } from "../../support.js";

test.each([
  ["in a loop that never yields", "T.empty([2 ** 24])"],
  ["behind capsules that nobody consumes", "{ const t = T.empty([2 ** 24]); t.toDLPack(); t.dispose(); }"],
  ["whose data was taken", "T.empty([2 ** 24]).data[0] = 1"],
  ["whose data outlived their disposal", "{ const t = T.empty([2 ** 24]); t.data[0] = 1; t.dispose(); }"],
  ["whose data came through Node-API", "{ T.empty([2 ** 24]).data[0] = 1; await new Promise(setImmediate); }"],
])("frees 2,000 forgotten tensors of 64 MiB %s", async (name, statement) => {
  // Node-API frees a buffer a turn after it is collected, so more of them pile up.
  const env = name.includes("Node-API") ? { TENSORSPAN_NODE_API_ONLY: "1" } : {};
  const peak = await runProgram(
    `
      let peak = 0;
      for (let i = 0; i < 2000; i++) {
        ${statement};
        peak = Math.max(peak, T.stats().liveBytes);
      }
      console.log(peak);
    `,
    env,
  );
  expect(peak).toBeLessThan((name.includes("Node-API") ? 4096 : 1536) * MiB);
});
