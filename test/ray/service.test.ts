import { expect, test } from "vitest";
import { expectRejection } from "../bridge/support.js";
import { testService } from "../pool/service.js";
import { startService, underLoad } from "../pool/service-support.js";
import { rayPool } from "./support.js";

testService(rayPool);

test("a pool that fills its nodes is reloaded by ending each worker first, and cannot grow", async () => {
  const { workers, service, deploy } = await startService(rayPool, { size: 2, ray: { resources: { first: 4 } } });
  const stop = underLoad(() => service.version());
  deploy(2);
  await workers.reload();
  expect(await workers.broadcast(service.version)).toEqual([2, 2]);
  expect(new Set(await stop())).toEqual(new Set([1, 2]));
  await expectRejection(workers.resize(3), "ERR_INVALID_ARGUMENT", /room for 2 workers/);
});
