import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { signalled } from "../connect/support.js";
import { logging } from "../diagnostics/logs.js";
import { rayPool } from "./support.js";

describe("onLog", () => {
  logging(rayPool);
});

test("a callback that awaits a call behind its caller is warned of", async () => {
  await using workers = await rayPool({ concurrency: 2 });
  await workers.call("builtins:abs", [0]);
  const [start, started] = signalled();
  const cached = started.then(() => workers.call("builtins:abs", [-1]));
  const warned = once(process, "warning").then(([{ message }]) => message);
  const message = await workers.call("operator:call", [() => Promise.race([start() ?? cached, warned])]);
  expect([message, await cached]).toEqual([expect.stringMatching(/operator:call.*builtins:abs/), 1]);
});
