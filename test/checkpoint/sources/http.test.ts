import { readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { convert, FormatError, load, ones, open, save } from "../../../src/index.js";
import { host, MiB } from "../../process/support.js";
import { root } from "../../support.js";
import { pathTo } from "../support.js";
import { answer, cutAfter, digests, KiB, noise, serve } from "./support.js";

const FILES = [
  ["a.safetensors", {}],
  ["a.pt", {}],
  ["a.npz", {}],
  ["a.npz", { compress: true }],
  ["a.gguf", {}],
  ["a.zt", {}],
  ["a.zt", { compress: true, chunkSize: 64 * KiB }],
  ["a.mega", {}],
  ["a.mega", { compress: true, shuffle: true, chunkSize: 64 * KiB }],
];

describe.each(FILES)("%s with %o", (name, options) => {
  test("loads, verifies and converts, and a load fetches each byte about once", async () => {
    const server = await serve();
    const tensors = noise(2 * MiB, 0, 7, 300 * KiB, ...Array(40).fill(100), MiB + 1);
    const url = await server.save(name, tensors, options);
    expect(digests(await load(url))).toEqual(digests(tensors));
    expect(server.bytes).toBeLessThan(statSync(join(server.folder, name)).size + 200 * KiB);
    expect(digests(await load(url, { mmap: true }))).toEqual(digests(tensors));

    using checkpoint = await open(url);
    const { checked, unchecked } = await checkpoint.verify();
    expect(checked + unchecked).toBe(45);
    const target = pathTo("b.safetensors");
    await convert(url, target, { sync: false });
    expect(digests(await load(target))).toEqual(digests(tensors));
  });

  test("open fetches only the index, and get only its tensor", async () => {
    const server = await serve();
    const tensors = noise(2 * MiB, MiB, 2 * MiB);
    using checkpoint = await open(await server.save(name, tensors, options));
    expect(server.bytes).toBeLessThan(200 * KiB);
    server.bytes = 0;
    expect(digests({ t1: await checkpoint.get("t1", { verify: true }) }).t1).toBe(digests(tensors).t1);
    expect(server.bytes).toBeGreaterThanOrEqual(MiB);
    expect(server.bytes).toBeLessThan(MiB + 8 * KiB);
  });

  test("a file that is cut off is a FormatError", async () => {
    const server = await serve();
    const url = await server.save(name, noise(MiB), options);
    truncateSync(join(server.folder, name), MiB / 2);
    await expect(load(url)).rejects.toThrow(FormatError);
  });
});

test("many small tensors share requests", async () => {
  const server = await serve();
  const tensors = noise(...Array(2000).fill(1000));
  expect(digests(await load(await server.save("a.safetensors", tensors)))).toEqual(digests(tensors));
  expect(server.requests.length).toBeLessThan(16);
});

test("a tokenizer's header is fetched in steps of 1 MB", async () => {
  const server = await serve();
  const tokens = Array.from({ length: 30_000 }, (_, at) => `token${at}`);
  const url = await server.save("a.gguf", noise(4 * MiB), { metadata: { "tokenizer.ggml.tokens": tokens } });
  using checkpoint = await open(url);
  expect(checkpoint.metadata["tokenizer.ggml.tokens"]).toEqual(tokens);
  expect(server.bytes).toBe(1_000_000);
});

test("ranges run in parallel, on at most 16 connections", async () => {
  const server = await serve();
  const tensors = noise(8 * MiB);
  using checkpoint = await open(await server.save("a.safetensors", tensors));
  const held = [];
  server.handle = (_request, _response, usual) => held.push(usual);
  const both = Promise.all([checkpoint.getMany(), checkpoint.getMany()]);
  await vi.waitUntil(() => held.length >= 16);
  // Local work does not wait for a server.
  await load(join(server.folder, "a.safetensors"));
  expect(held).toHaveLength(16);
  server.handle = (_request, _response, usual) => usual();
  for (const usual of held) usual();
  expect((await both).map(digests)).toEqual([digests(tensors), digests(tensors)]);
});

test("a server in the same process may itself use checkpoints, however many loads wait for it", async () => {
  const server = await serve();
  const url = await server.save("a.safetensors", noise(80 * KiB));
  const other = pathTo("other.safetensors");
  server.handle = (_request, _response, usual) => save(other, { x: ones([1]) }, { sync: false }).then(() => usual());
  expect(await Promise.all(Array.from({ length: 80 }, () => load(url)))).toHaveLength(80);
});

describe("shards", () => {
  test.each([
    ["model.safetensors", "model.safetensors.index.json"],
    ["a b#ü.bin", "a%20b%23%C3%BC.bin.index.json"],
    ["my 100% ü.gguf", "my%20100%25%20%C3%BC-00002-of-00003.gguf"],
    ["my model.zt", "my%20model.zt"],
  ])("of %s are found beside %s", async (name, first) => {
    const server = await serve();
    const tensors = noise(100 * KiB, 100 * KiB, 100 * KiB);
    await server.save(name, tensors, { maxShardSize: 150 * KiB });
    expect(digests(await load(server.url(first)))).toEqual(digests(tensors));
  });

  test("get the index's query, unless it is for the index alone", async () => {
    const server = await serve();
    const tensors = noise(100, 100);
    await server.save("m.safetensors", tensors, { maxShardSize: 100 });
    const url = server.url("m.safetensors.index.json?token=1");
    for (const needsToken of [() => true, (path) => path.includes("index")]) {
      server.handle = ({ url: path }, response, usual) =>
        path.endsWith("?token=1") === needsToken(path) ? usual() : response.writeHead(403).end();
      expect(digests(await load(url))).toEqual(digests(tensors));
    }
  });

  test.each([
    ["m.safetensors", "m.safetensors.index.json"],
    ["m.gguf", "m-00001-of-00002.gguf"],
  ])("of %s are found in a folder that is written with %%2F", async (name, first) => {
    const server = await serve();
    const tensors = noise(64, 64);
    await server.save(name, tensors, { maxShardSize: 64 });
    server.handle = (request, response) =>
      answer(request, response, join(server.folder, request.url.replace("/o/a%2Fb%2F", "")));
    expect(digests(await load(server.url(`/o/a%2Fb%2F${first}`)))).toEqual(digests(tensors));
    await expect(load(server.url("/o/"))).rejects.toThrow(/404 Not Found\. A server's folder cannot be listed/);
  });

  test("come from where the index's folder led, though that alias moves on", async () => {
    const server = await serve();
    const [first, second] = [noise(9, 9), noise(9, 9)];
    await server.save("v1/", first, { maxShardSize: 9 });
    await server.save("v2/", second, { maxShardSize: 9 });
    server.handle = ({ url }, response, usual) => {
      const location = url.replace("latest", server.requests.length === 1 ? "v1" : "v2");
      return location === url ? usual() : response.writeHead(302, { location }).end();
    };
    expect(digests(await load(server.url("latest/model.safetensors.index.json")))).toEqual(digests(first));
  });

  test("are never sought on another origin, or outside the folder", async () => {
    const [server, other] = [await serve(), await serve()];
    const { href, host: address } = await other.save("a.safetensors", noise(1));
    for (const name of [href, `//${address}/a.safetensors`, `\\\\${address}\\a.safetensors`, "../a.safetensors"]) {
      writeFileSync(join(server.folder, "i.json"), JSON.stringify({ weight_map: { t0: name } }));
      await expect(load(server.url("i.json"))).rejects.toThrow(/outside the index's folder/);
    }
    for (const name of [`http:${address}/a.safetensors`, "%2e%2e/a.safetensors"]) {
      writeFileSync(join(server.folder, "i.json"), JSON.stringify({ weight_map: { t0: name } }));
      await expect(load(server.url("i.json"))).rejects.toThrow(/its shard .* is missing/);
    }
    expect(server.requests.at(-1).url).toBe("/%252e%252e/a.safetensors");
    expect(other.requests).toEqual([]);
  });
});

describe("a server that", () => {
  const gzipped = (server) => (request, response) =>
    response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync(readFileSync(server.folder + request.url)));
  const sometimes = (period, fault) => (server) => (request, response, usual) =>
    server.requests.length % period === 1 ? fault(response, usual) : usual();

  test.each([
    ["has no ranges", () => (_request, _response, usual) => usual({ ranges: false })],
    [
      "stops honouring ranges",
      (server) => (_request, _response, usual) => usual({ ranges: server.requests.length < 4 }),
    ],
    ["shortens ranges", () => (_request, _response, usual) => usual({ most: 20 * KiB })],
    ["compresses unasked", gzipped],
    [
      "refuses ranges",
      () => (request, response, usual) => (request.headers.range ? response.writeHead(416).end() : usual()),
    ],
    [
      "names a range but sends it all",
      () => (request, response, usual) => {
        const range = request.headers.range?.replace("=", " ");
        if (range)
          response.writeHead = (_, headers) =>
            Object.getPrototypeOf(response).writeHead.call(response, 206, {
              ...headers,
              "content-range": `${range}/${headers["content-length"]}`,
            });
        usual({ ranges: false });
      },
    ],
    ["is busy at times", sometimes(4, (response) => response.writeHead(503, { "retry-after": "0" }).end())],
    ["drops connections", sometimes(4, (response) => response.destroy())],
    ["cuts bodies short", sometimes(2, (response, usual) => (cutAfter(response, 10 * KiB), usual()))],
  ])("%s still gives a file and its shards", async (_, handler) => {
    const server = await serve();
    const tensors = noise(MiB, 700 * KiB);
    await server.save("m.safetensors", tensors, { maxShardSize: MiB });
    const url = await server.save("a.pt", tensors);
    server.handle = handler(server);
    expect(digests(await load(url))).toEqual(digests(tensors));
    expect(digests(await load(server.url("m.safetensors.index.json")))).toEqual(digests(tensors));
  });

  test("sends more than the range that it names, with no length, is refused", async () => {
    const server = await serve();
    using checkpoint = await open(await server.save("a.safetensors", noise(MiB)));
    const file = readFileSync(join(server.folder, "a.safetensors"));
    server.handle = ({ headers }, response) => {
      response.writeHead(206, { "content-range": `${headers.range.replace("=", " ")}/${file.length}` }).write(file);
      response.end();
    };
    await expect(checkpoint.get("t0")).rejects.toThrow(/more than the range/);
  });

  test("ignores one range is asked for it again", async () => {
    const server = await serve();
    using checkpoint = await open(await server.save("a.safetensors", noise(MiB, 10)));
    server.handle = (_request, _response, usual) => usual({ ranges: server.requests.length > 2 });
    await checkpoint.get("t1");
    expect(server.requests.map(({ headers }) => "range" in headers)).toEqual([true, true, true]);
  });

  test("takes one connection at a time gives the file", { tags: "slow" }, async () => {
    const server = await serve();
    const tensors = noise(4 * MiB);
    const url = await server.save("a.safetensors", tensors);
    let isBusy = false;
    server.handle = (_request, response, usual) => {
      if (isBusy) return response.writeHead(429).end();
      isBusy = true;
      setTimeout(() => ((isBusy = false), usual()), 300);
    };
    expect(digests(await load(url))).toEqual(digests(tensors));
  });

  test("has no ranges is asked once", async () => {
    const server = await serve();
    server.handle = (_request, _response, usual) => usual({ ranges: false });
    await load(await server.save("a.zt", noise(MiB, MiB)));
    expect(server.requests).toHaveLength(1);
  });

  test.each([
    [404, "ENOENT"],
    [403, "EACCES"],
    [400, "EINVAL"],
  ])("answers %i is not asked again", async (status, code) => {
    const server = await serve();
    server.handle = (_request, response) => response.writeHead(status).end();
    const message = expect.stringContaining(`${server.url("a.pt").href}: the server answered ${status}`);
    await expect(load(server.url("a.pt"))).rejects.toMatchObject({ code: "ERR_FILE", cause: { code }, message });
    expect(server.requests).toHaveLength(1);
  });

  test("keeps failing is given up, with the cause", { tags: "slow" }, async () => {
    const failing = async (fault) => {
      const server = await serve();
      using checkpoint = await open(await server.save("a.safetensors", noise(100 * KiB)));
      server.handle = (_request, response, usual) => fault(response, usual);
      return await checkpoint.get("t0").catch((error) => error);
    };
    const [busy, cut] = await Promise.all([
      failing((response) => response.writeHead(500).end()),
      failing((response, usual) => (cutAfter(response, 0), usual())),
    ]);
    expect(busy).toMatchObject({ code: "ERR_FILE", message: expect.stringContaining("answered 500") });
    expect(cut).toMatchObject({ name: "FormatError", message: expect.stringContaining("cut off at byte 65536") });
  });

  test("gives an empty file or a page is told so", async () => {
    const server = await serve();
    writeFileSync(join(server.folder, "empty"), "");
    writeFileSync(join(server.folder, "page"), "<html><body>Sign in</body></html>");
    await expect(load(server.url("empty"))).rejects.toThrow(/it is empty/);
    await expect(load(server.url("page"))).rejects.toThrow(/HTML/);
  });
});

test.each([
  ["tag", MiB, () => ({})],
  ["size", 2 * MiB, () => ({ headers: { etag: '"same"' } })],
  ["size, so that the range is gone,", 10, () => ({ headers: { etag: '"same"' } })],
  ["tag, on a server that then has no ranges,", MiB, (isNew) => ({ ranges: !isNew })],
])("a file whose %s changes after it was opened is an error", async (_, size, options) => {
  const server = await serve();
  server.handle = (_request, _response, usual) => usual(options(server.requests.length > 1));
  using checkpoint = await open(await server.save("a.safetensors", noise(MiB)));
  await server.save("a.safetensors", noise(size));
  const message = expect.stringContaining("the file changed while it was being read");
  await expect(checkpoint.get("t0")).rejects.toMatchObject({ name: "FormatError", message });
});

test.each(["npz", "gguf", "zt", "pt"])(
  "a .%s that changes while it is opened is that error alone",
  async (extension) => {
    const server = await serve();
    const metadata = extension === "gguf" ? { long: "x".repeat(200 * KiB) } : undefined;
    const url = await server.save(`a.${extension}`, noise(200 * KiB, 200 * KiB, 200 * KiB), { metadata });
    (await open(url)).close();
    const count = server.requests.splice(0).length;
    server.handle = (_request, _response, usual) => usual({ headers: { etag: `"${server.requests.length < count}"` } });
    await expect(open(url)).rejects.toThrow(new RegExp(`^Cannot read ${url.href}: the file changed`));
  },
);

test("a server that names no version gives a file, but not once it has changed", async () => {
  const server = await serve();
  server.handle = (_request, response, usual) => {
    const writeHead = response.writeHead.bind(response);
    response.writeHead = (status, headers) => (delete headers.etag, writeHead(status, headers));
    usual();
  };
  const tensors = noise(MiB, MiB);
  using checkpoint = await open(await server.save("a.safetensors", tensors));
  expect(digests(await checkpoint.getMany())).toEqual(digests(tensors));
  await server.save("a.safetensors", noise(MiB, MiB));
  await expect(checkpoint.get("t1")).rejects.toThrow(/the file changed/);
});

test("an abort ends the requests of its own read alone", async () => {
  const server = await serve();
  const tensors = noise(MiB, MiB);
  const url = await server.save("a.safetensors", tensors);
  using checkpoint = await open(url);
  for (const read of [(signal) => checkpoint.get("t1", { signal }), (signal) => load(url, { signal })]) {
    const held = [];
    server.handle = (_request, response) => held.push(response);
    const controller = new AbortController();
    const reading = read(controller.signal);
    await vi.waitUntil(() => held.length > 0);
    controller.abort("enough");
    await expect(reading).rejects.toBe("enough");
    await vi.waitUntil(() => held.every((response) => response.destroyed));
  }
  server.handle = (_request, _response, usual) => usual();
  expect(digests(await checkpoint.getMany())).toEqual(digests(tensors));
});

test("a process ends with a checkpoint open, and can exit while a read waits, in a thread too", async () => {
  const server = await serve();
  const url = await server.save("a.safetensors", noise(MiB));
  server.handle = ({ headers }, _response, usual) => headers.range.startsWith("bytes=0-") && usual();
  const opening = `const checkpoint = await T.open(new URL("${url.href}"));`;
  const waiting = `${opening} checkpoint.get("t0"); await new Promise((resolve) => setTimeout(resolve, 50));`;
  const thread = `import("${root}dist/index.js").then(async (T) => { ${waiting} require("node:worker_threads").parentPort.postMessage(0) })`;
  for (const script of [
    opening,
    `${waiting} process.exit(0);`,
    `const worker = new (await import("node:worker_threads")).Worker(${JSON.stringify(thread)}, { eval: true, execArgv: [] });
     worker.on("message", () => worker.terminate());`,
  ]) {
    expect(await host(script).child).toMatchObject({ exitCode: 0, stderr: "" });
  }
});

test.each([
  ["a.pt", {}],
  ["a.zt", { compress: 1, chunkSize: MiB }],
])("each byte of a large %s with %o is fetched once", { tags: "slow" }, async (name, options) => {
  const server = await serve();
  const tensors = noise(90 * MiB, 5, 90 * MiB);
  const url = await server.save(name, tensors, options);
  const target = pathTo("b.safetensors");
  await convert(url, target, { sync: false });
  expect(digests(await load(target))).toEqual(digests(tensors));
  expect(digests(await load(url))).toEqual(digests(tensors));
  expect(server.bytes).toBeLessThan(2 * 181 * MiB);
});
