import { createReadStream, openAsBlob, readFileSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { PassThrough, Readable } from "node:stream";
import { describe, expect, test, vi } from "vitest";
import { convert, FormatError, load, open } from "../../../src/index.js";
import { saved } from "../../cli/support.js";
import { MiB } from "../../process/support.js";
import { descriptorsOf, pathTo } from "../support.js";
import { digests, KiB, noise, serve } from "./support.js";

async function* throughOneBuffer(bytes) {
  const buffer = new Uint8Array(1000);
  for (let at = 0; at < bytes.length; at += buffer.length) yield buffer.subarray(0, bytes.copy(buffer, 0, at));
}

const SOURCES = {
  "a view of a larger buffer": (bytes) => new Uint8Array(Buffer.concat([Buffer.of(1, 2, 3), bytes])).subarray(3),
  "an ArrayBuffer": (bytes) => new Uint8Array(bytes).buffer,
  "a Blob": (bytes) => new Blob([bytes]),
  "a Response": (bytes) => new Response(bytes),
  "a web stream": (bytes) => new Blob([bytes]).stream(),
  "a Node stream": (bytes) => Readable.from([bytes]),
  "a Node stream that has a listener": (bytes) => Readable.from([bytes]).on("data", () => {}),
  "a web stream of ArrayBuffers": (bytes) => Readable.toWeb(Readable.from([new Uint8Array(bytes).buffer])),
  "a generator that reuses its chunk": throughOneBuffer,
};

describe.each(Object.entries(SOURCES))("%s", (_, sourceOf) => {
  test.each(["safetensors", "pt", "npz", "gguf", "zt", "mega"])(
    "gives a .%s, and is refused when cut off",
    async (extension) => {
      const tensors = noise(300 * KiB, 0, 5);
      const bytes = readFileSync(await saved(`a.${extension}`, tensors));
      expect(digests(await load(sourceOf(bytes)))).toEqual(digests(tensors));
      using checkpoint = await open(sourceOf(bytes), { mmap: true });
      expect(digests(await checkpoint.getMany())).toEqual(digests(tensors));
      const target = pathTo("b.pt");
      await convert(sourceOf(bytes), target, { sync: false });
      expect(digests(await load(target))).toEqual(digests(tensors));
      for (const size of [0, 3, 20, 100 * KiB])
        await expect(load(sourceOf(bytes.subarray(0, size)))).rejects.toThrow(FormatError);
    },
  );
});

test("bytes may be reused as soon as the call returns", async () => {
  const tensors = noise(100 * KiB);
  const bytes = readFileSync(await saved("a.safetensors", tensors));
  const [loading, opening] = [load(bytes), open(bytes)];
  bytes.fill(0);
  using checkpoint = await opening;
  expect([await loading, await checkpoint.getMany()].map(digests)).toEqual([digests(tensors), digests(tensors)]);
});

test("a shard index with no path does not reach for files", async () => {
  const path = await saved("m.safetensors", noise(9, 9), { maxShardSize: 9 });
  const message = expect.stringContaining("must be given by its path or URL");
  await expect(load(readFileSync(`${path}.index.json`))).rejects.toMatchObject({ code: "ERR_UNSUPPORTED", message });
});

test("a Blob of a file that has changed is an error", async () => {
  const path = await saved("a.safetensors", noise(MiB));
  using checkpoint = await open(await openAsBlob(path));
  utimesSync(path, 1, 1);
  await expect(checkpoint.get("t0")).rejects.toThrow(/the file changed/);
});

test("a stream's failure is the cause", async () => {
  await expect(load(createReadStream(pathTo("absent")))).rejects.toMatchObject({
    code: "ERR_FILE",
    cause: { code: "ENOENT" },
  });
  const cause = new Error("lost");
  async function* failing() {
    yield new Uint8Array(10);
    throw cause;
  }
  const message = "Cannot read <stream>: it is cut off at byte 10 (lost).";
  await expect(load(failing())).rejects.toMatchObject({ name: "FormatError", message, cause });
  await expect(load(Readable.from(["text"]))).rejects.toThrow(/no encoding/);
  const server = await serve();
  await expect(load(await fetch(server.url("absent")))).rejects.toThrow(/absent: the server answered 404/);
});

test("an abort stops a stream that gives nothing", async () => {
  const cancel = vi.fn();
  const [node, web] = [new PassThrough(), new ReadableStream({ cancel })];
  for (const stream of [node, web]) {
    await expect(load(stream, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({ name: "TimeoutError" });
  }
  expect([node.destroyed, cancel.mock.calls.length]).toEqual([true, 1]);
});

test("a server can answer an upload that is empty, is a form or has stalled", async () => {
  const server = await serve();
  server.handle = (request, response) =>
    load(request, { signal: AbortSignal.timeout(request.url === "/stalled" ? 20 : 60_000) }).catch((error) =>
      response.end(String(error)),
    );
  const upload = async (path, body) => (await fetch(server.url(path), { method: "POST", body, duplex: "half" })).text();
  const form = new FormData();
  form.set("file", new Blob([new Uint8Array(100)]));
  expect(await upload("empty", "")).toMatch(/^FormatError.*it is empty/);
  expect(await upload("form", form)).toMatch(/^FormatError.*multipart form/);
  const stalled = new ReadableStream({ start: (controller) => controller.enqueue(new Uint8Array(9)) });
  expect(await upload("stalled", stalled)).toMatch(/^TimeoutError/);
});

test("a long stream goes to a file with no name, which is closed with the checkpoint", { tags: "slow" }, async () => {
  const tensors = noise(70 * MiB, 3);
  const checkpoint = await open(createReadStream(await saved("a.pt", tensors)));
  const copies = () => descriptorsOf(`${tmpdir()}/tensorspan-copy-`);
  expect(copies()).toBe(1);
  expect(digests(await checkpoint.getMany())).toEqual(digests(tensors));
  checkpoint.close();
  await vi.waitUntil(() => copies() === 0);
});

test.each([[7], [null], [{}], [[1, 2]], [new Float32Array(2)], [Promise.resolve()]])(
  "%o is no source",
  async (source) => {
    await expect(load(source)).rejects.toMatchObject({ code: "ERR_INVALID_ARGUMENT" });
  },
);
