import { expect, test } from "vitest";
import { start } from "../pool/support.js";
import { expectRejection } from "./support.js";

test("a pool retries a call only while its iterator is untouched", { tags: ["slow"] }, async () => {
  const { workers } = await start({ size: 1 });
  const retrying = workers.eval({ retries: 1 });
  let attempts = 0;
  const isFirst = () => attempts++ === 0;
  expect(await retrying`__import__("os")._exit(1) if ${isFirst}() else list(${[1, 2].values()})`).toEqual([1, 2]);

  const log: string[] = [];
  function* items() {
    try {
      yield* [1, 2];
    } finally {
      log.push("closed");
    }
  }
  attempts = 0;
  await expectRejection(retrying`next(${items()}), ${isFirst}() and __import__("os")._exit(1)`, "ERR_WORKER_EXITED");
  expect([attempts, log]).toEqual([1, ["closed"]]);
});
