import { expect, test } from "vitest";
import { eventually, start } from "../process/support.js";

test("a cancel while a DataLoader starts its processes leaves none behind", async () => {
  const { py } = await start();
  const source = `import multiprocessing, time, torch
def epoch():
    for _ in torch.utils.data.DataLoader(range(10_000), num_workers=2): time.sleep(0.01)`;
  await py.call("builtins:exec", [source]);
  for (let timeout = 2; timeout < 80; timeout += 3) {
    await expect(py.call("builtins:eval", ["epoch()"], { timeout })).rejects.toMatchObject({ code: "ERR_TIMEOUT" });
    await py.call("builtins:abs", [1]);
  }
  const children = () => py.call("builtins:eval", ["len(multiprocessing.active_children())"]);
  await eventually(async () => expect(await children()).toBe(0), 10_000);
}, 300_000);
