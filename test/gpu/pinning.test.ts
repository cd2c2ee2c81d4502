import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { MiB, start } from "../process/support.js";
import { standInDir } from "./support.js";

const fixtures = fileURLToPath(new URL("fixtures", import.meta.url));

test("an array that Python has pinned keeps its pages through a fork", async () => {
  const { py } = await start({ env: { PYTHONPATH: `${standInDir}:${fixtures}` } });
  // From then on, an array of this size is born shared.
  (await py.call("pinning:filled", [MiB])).dispose();
  expect(await py.call("pinning:download_after_a_fork", [MiB])).toEqual([[5], true]);
});
