import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, test } from "vitest";
import { host, temporaryFolder } from "../process/support.js";
import { serve } from "../remote/support.js";

test("where external buffers are forbidden, data is a clear error, and all else works", async () => {
  const folder = temporaryFolder();
  const library = join(folder, "sandbox.so");
  const source = fileURLToPath(new URL("sandbox.c", import.meta.url));
  const [{ address }] = await Promise.all([serve(), execa("cc", ["-shared", "-fPIC", "-o", library, source])]);
  const { child } = host(
    `delete process.env.LD_AUDIT;
    const refusalOf = (x) => { try { x.data[0] = 9; } catch (error) { return error.code + " " + error.message; } };
    const x = T.tensor(new Float32Array([1, 2]));

    const py = await T.spawn({ stdout: "ignore" });
    await py.call("operator:iadd", [x, 1]);
    const result = await py.call(JOBS + ":double", [x]);
    const cancelled = await py.call(JOBS + ":sleep", [], { timeout: 50 }).catch((error) => error.code);
    const afterCancel = await py.call("builtins:len", [new Float32Array(3)]);

    await T.save(${JSON.stringify(join(folder, "x.safetensors"))}, { x });
    const loaded = (await T.load(${JSON.stringify(join(folder, "x.safetensors"))})).x;

    const remote = await T.connect(${JSON.stringify(address)});
    const large = T.ones([2 ** 20]);
    const before = T.stats().copiedBytes;
    const sum = await remote.call("numpy:sum", [large]);
    const copies = (T.stats().copiedBytes - before) / large.byteLength;
    const sent = await remote.call("numpy:negative", [x]);
    await remote.close();

    const tensors = [x, result, loaded, sent, T.fromDLPack(x.toDLPack())];
    const refusals = tensors.map(refusalOf);
    console.log(JSON.stringify({ refusals, values: tensors.map((each) => each.toArray().join()), cancelled, afterCancel, sum, copies }));`,
    { env: { LD_AUDIT: library } },
  );
  const result = await child;
  expect(result).toMatchObject({ exitCode: 0, stderr: "" });
  expect(JSON.parse(result.stdout)).toEqual({
    refusals: Array(5).fill(expect.stringMatching(/^ERR_UNSUPPORTED .*Electron.*toArray\(\)/)),
    values: ["2,3", "4,6", "2,3", "-2,-3", "2,3"],
    cancelled: "ERR_TIMEOUT",
    afterCancel: 3,
    sum: 2 ** 20,
    // The snapshot that every remote call takes, and one more for want of a buffer over it.
    copies: 2,
  });
});
