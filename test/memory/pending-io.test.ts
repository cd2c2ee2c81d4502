import { once } from "node:events";
import { createWriteStream, readFileSync } from "node:fs";
import { createServer, get } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { gunzipSync, gzip } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { ones, scope, stats } from "../../src/index.js";
import { MiB, start, temporaryFolder } from "../process/support.js";

const isAll = (bytes, size, value) => bytes.equals(Buffer.alloc(size, value));

test(
  "slow and fast HTTP clients each get only their own bytes, and memory stays bounded",
  { tags: "slow" },
  async () => {
    // More than the kernel's socket buffers hold, so a reply to a client that does not read stays pending.
    const size = 16 * MiB;
    const { py } = await start();
    const np = await py.import("numpy");
    const replies = new Map();
    async function reply(request, response) {
      const id = Number(request.url.slice(1));
      using out = await np.full(size, id, "uint8");
      replies.set(id, response.end(out.data));
    }
    const server = createServer((request, response) => void reply(request, response)).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const request = async (id) => {
      const [response] = await once(
        get(`http://127.0.0.1:${server.address().port}/${id}`, { agent: false }),
        "response",
      );
      return response;
    };

    const slowIds = [1, 2, 3, 4];
    const slow = await Promise.all(slowIds.map(request));
    let peak = 0;
    for (let id = 10; id < 110; id += 4) {
      const ids = [id, id + 1, id + 2, id + 3];
      const bodies = await Promise.all(ids.map(async (each) => buffer(await request(each))));
      expect(ids.filter((each, index) => !isAll(bodies[index], size, each))).toEqual([]);
      for (const each of ids) replies.delete(each);
      peak = Math.max(peak, stats().liveBytes);
    }
    expect(slowIds.map((id) => replies.get(id).writableFinished)).toEqual([false, false, false, false]);
    const bodies = await Promise.all(slow.map((response) => buffer(response)));
    expect(slowIds.filter((id, index) => !isAll(bodies[index], size, id))).toEqual([]);
    expect(peak).toBeLessThan(768 * MiB);
  },
);

test("a file stream and zlib finish with the data of tensors whose scopes have ended", async () => {
  const path = join(temporaryFolder(), "out");
  const stream = createWriteStream(path);
  const values = [1, 2, 3, 4];
  const zipped = values.map((value) => {
    let pending!: Promise<Buffer>;
    scope(() => {
      const { data } = ones([MiB], { dtype: "uint8" }).mul(value);
      stream.write(data);
      pending = promisify(gzip)(data);
    });
    return pending;
  });
  await once(stream.end(), "finish");
  const expected = Buffer.concat(values.map((value) => Buffer.alloc(MiB, value)));
  expect(readFileSync(path).equals(expected)).toBe(true);
  expect(Buffer.concat((await Promise.all(zipped)).map((each) => gunzipSync(each))).equals(expected)).toBe(true);
});
