import { once } from "node:events";
import { createWriteStream, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { PassThrough, Writable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { convert, createWriter, load, open, save, serialize, sparseCsr, tensor, zeros } from "../../src/index.js";
import { eventually, failureOf, host, MiB } from "../process/support.js";
import { expectRejection, pathTo } from "./support.js";

const ramp = (length, step = 1) => tensor(Float32Array.from({ length }, (_, at) => (at * step) % 1009));
/** Larger than a chunk, with a strided tensor, an empty one, and equal ones that zTensor stores once. */
const weights = () => ({
  large: ramp(400_000),
  same: ramp(400_000),
  strided: ramp(6000, 7).reshape([60, 100]).t(),
  empty: zeros([0]),
  small: ramp(3),
  alike: ramp(3),
});
const big = () => ({ big: zeros([8 * MiB]) });

/** A stream that takes its first chunk and never asks for another. */
function stalled() {
  const stream = new Writable({ write: () => stream.emit("stalled") });
  return stream;
}

async function serve(handle) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}/`;
}

describe("the bytes of serialize and of a stream are those of a file", () => {
  test.each([
    { format: "safetensors", metadata: { step: 3 } },
    { format: "ztensor" },
    { format: "ztensor", compress: 1 },
    { format: "ztensor", version: "1.2" },
    { format: "mega" },
    { format: "mega", compress: 1, shuffle: true, alignment: 1 },
    { format: "gguf" },
    { format: "pytorch" },
    { format: "npz" },
    { format: "npz", compress: 1 },
  ])("with %o", async (options) => {
    for (const value of [weights(), {}, { nested: [ramp(2), "text"] }]) {
      const path = pathTo("file");
      await save(path, value, { ...options, sync: false });
      const stream = new PassThrough();
      const [streamed] = await Promise.all([buffer(stream), save(stream, value, options)]);
      const file = readFileSync(path);
      expect([streamed.equals(file), (await serialize(value, options)).equals(file)]).toEqual([true, true]);
    }
  });

  test("for a bare array, whose tensor may be disposed at once", async () => {
    const array = ramp(5);
    const bytes = serialize(array, { format: "npy" });
    array.dispose();
    expect((await load(await bytes)).toArray()).toEqual([0, 1, 2, 3, 4]);
  });
});

test("the default format is safetensors, unless a file stream's extension tells another", async () => {
  expect((await open(await serialize(weights()))).format).toBe("safetensors");
  for (const [name, format] of Object.entries({ "a.pt": "pytorch", "a.tmp": "safetensors" })) {
    const path = pathTo(name);
    const stream = createWriteStream(path);
    await save(stream, weights());
    expect([stream.closed, (await open(path)).format]).toEqual([true, format]);
  }
});

test("a stream that is named as a zTensor file leaves that file's shards alone", async () => {
  const path = pathTo("model.zt");
  await save(path, { a: ramp(99), b: ramp(98) }, { maxShardSize: 1, sync: false });
  const root = readFileSync(path);
  await save(createWriteStream(path), { c: ramp(1) });
  writeFileSync(path, root);
  expect(Object.keys(await load(path))).toEqual(["a", "b"]);
});

test("a web stream gets the bytes, is closed, and progress ends at their number", async () => {
  const { readable, writable } = new TransformStream();
  const reports = [];
  const [bytes] = await Promise.all([
    buffer(readable),
    save(writable, weights(), { onProgress: (p) => reports.push(p) }),
  ]);
  expect(bytes.equals(await serialize(weights()))).toBe(true);
  expect([reports[0].doneBytes, reports.at(-1)]).toEqual([0, { doneBytes: bytes.length, totalBytes: bytes.length }]);
  expect(writable.locked).toBe(false);
});

test("stalled streams hold one chunk each and no thread that a load needs, and an abort destroys them", async () => {
  const controller = new AbortController();
  const value = big();
  const streams = Array.from({ length: 40 }, stalled);
  const saves = streams.map((stream) => failureOf(save(stream, value, { signal: controller.signal })));
  await Promise.all(streams.map((stream) => once(stream, "stalled")));
  expect((await load(await serialize({ a: ramp(2) }))).a.toArray()).toEqual([0, 1]);
  expect(new Set(streams.map((stream) => stream.writableLength))).toEqual(new Set([MiB]));
  controller.abort("enough");
  expect(new Set(await Promise.all(saves))).toEqual(new Set(["enough"]));
  expect(streams.every((stream) => stream.destroyed && !stream.writableEnded)).toBe(true);
});

describe("a save that fails", () => {
  const unsorted = () => sparseCsr({ values: [1, 2], indices: [1, 0], indptr: [0, 2], shape: [1, 2] });

  test.each([
    ["a value that no file holds", () => ({ ...big(), f() {} }), {}, "ERR_VALUE"],
    [
      "a fault in its last tensor's data",
      () => ({ ...big(), z: unsorted() }),
      { format: "pytorch" },
      "ERR_UNSUPPORTED",
    ],
    ["shards", big, { maxShardSize: "1MB" }, "ERR_INVALID_ARGUMENT"],
    ["an unknown format", big, { format: "onnx" }, "ERR_INVALID_ARGUMENT"],
  ])("for %s sends no byte, and its reader gets the error", async (_, value, options, code) => {
    const stream = new PassThrough();
    let count = 0;
    stream.on("data", (chunk) => (count += chunk.length));
    const seen = once(stream, "error");
    const error = await expectRejection(save(stream, value(), options), code);
    expect([count, await seen]).toEqual([0, [error]]);
    await expectRejection(serialize(value(), options), code);
  });

  test("rejects with the stream's own error, also one that comes at its end", async () => {
    const full = new Error("full");
    const fail = () => Promise.reject(full);
    const streams = [
      new Writable({ write: (_chunk, _encoding, done) => done(full) }),
      new Writable({ write: (_chunk, _encoding, done) => done(), final: (done) => done(full) }),
      new WritableStream({ write: fail }),
      new WritableStream({ close: fail }),
    ];
    for (const stream of streams) expect(await failureOf(save(stream, weights()))).toBe(full);
    expect((await failureOf(save(createWriteStream(pathTo("no/a.pt")), weights()))).code).toBe("ENOENT");
  });

  test("rejects for a stream that has ended, or is destroyed meanwhile", async () => {
    expect(await failureOf(save(new PassThrough().end(), weights()))).toBeInstanceOf(Error);
    const stream = stalled().on("stalled", () => stream.destroy());
    expect((await failureOf(save(stream, big()))).code).toBe("ERR_STREAM_PREMATURE_CLOSE");
  });

  test("by its progress callback aborts a web stream", async () => {
    const { readable, writable } = new TransformStream();
    const enough = new Error("enough");
    const onProgress = () => {
      throw enough;
    };
    const outcomes = await Promise.all([buffer(readable), save(writable, big(), { onProgress })].map(failureOf));
    expect(outcomes).toEqual([enough, enough]);
  });

  test.each(["pytorch", "mega"])("because a tensor is written to meanwhile never completes %s", async (format) => {
    const value = big();
    const stream = new PassThrough();
    stream.once("data", () => value.big.data.fill(1));
    const reading = failureOf(buffer(stream));
    const error = await expectRejection(save(stream, value, { format }), "ERR_INVALID_ARGUMENT", /was written to/);
    expect(await reading).toBe(error);
  });
});

test("an HTTP response is sent whole, can still answer a refusal, and is cut off by an abort", async () => {
  const failures = [];
  const url = await serve(async (request, response) => {
    const controller = new AbortController();
    if (request.url === "/abort") response.once("drain", () => controller.abort());
    const value = { "/": weights, "/bad": () => ({ f() {} }) }[request.url] ?? big;
    try {
      await save(response, value(), { signal: controller.signal });
    } catch (error) {
      failures.push(request.url);
      if (!response.headersSent) response.writeHead(500).end(error.code);
    }
  });
  expect(Buffer.from(await (await fetch(url)).arrayBuffer()).equals(await serialize(weights()))).toBe(true);
  const refused = await fetch(`${url}bad`);
  expect([refused.status, await refused.text()]).toEqual([500, "ERR_VALUE"]);
  await expect(fetch(`${url}abort`).then((response) => response.arrayBuffer())).rejects.toThrow(/terminated|failed/);
  await (await fetch(`${url}leave`)).body.cancel();
  await eventually(() => expect(failures).toEqual(["/bad", "/abort", "/leave"]));
});

test("a URL is refused as a target, with none of its credentials in the error", async () => {
  const text = "https://me:secret@127.0.0.1/a.safetensors?token=secret";
  const source = await serialize(weights());
  for (const target of [text, new URL(text), { url: text }]) {
    for (const attempt of [() => save(target, {}), () => createWriter(target), () => convert(source, target)]) {
      expect(
        (await expectRejection(attempt(), target === text ? "ERR_FILE" : "ERR_INVALID_ARGUMENT", /stream/)).stack,
      ).not.toContain("secret");
    }
  }
});

test("stdout gets the bytes and stays open, and a stalled save keeps no process alive", { tags: "slow" }, async () => {
  const { child } = host(
    `import { Writable } from "node:stream";
     await T.save(process.stdout, { a: T.ones([1 << 20]) });
     process.stdout.write("end");
     T.save(new Writable({ write() {} }), { a: T.ones([1 << 22]) });`,
    { encoding: "buffer" },
  );
  const { stdout, exitCode } = await child;
  const expected = Buffer.concat([await serialize({ a: zeros([1 << 20]).add(1) }), Buffer.from("end")]);
  expect([exitCode, expected.equals(stdout)]).toEqual([0, true]);
});

test("a save of 2 GiB to a stream takes little memory", { tags: "slow" }, async () => {
  const { child } = host(`
    import { Writable } from "node:stream";
    const row = T.ones([1 << 20]);
    const value = { a: row.reshape([1, -1]).broadcastTo([513, 1 << 20]) };
    let count = 0;
    await T.save(new Writable({ write: (chunk, _, done) => ((count += chunk.length), done()) }), value);
    console.log(JSON.stringify([count > 2 ** 31, process.resourceUsage().maxRSS < 400_000]));`);
  expect((await child).stdout).toBe("[true,true]");
});
