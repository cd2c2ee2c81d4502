import { createHash, randomFillSync } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { save, tensor } from "../../../src/index.js";
import { temporaryFolder } from "../../process/support.js";

export const KiB = 1024;

/** Tensors of bytes that do not compress, with these sizes, named `t0`, `t1` and so on. */
export function noise(...sizes) {
  return Object.fromEntries(sizes.map((size, at) => [`t${at}`, tensor(randomFillSync(new Int8Array(size)))]));
}

/** Comparing these is much quicker than comparing the elements. */
export function digests(tensors) {
  return Object.fromEntries(
    Object.entries(tensors).map(([name, { dtype, shape, data }]) => [
      name,
      `${dtype}[${shape.join()}] ${createHash("sha1").update(data).digest("hex")}`,
    ]),
  );
}

let cached = {};

/** Answers as an object store does: with ranges and a tag. Returns the size of the body. */
export function answer(request, response, path, { ranges = true, headers = {}, most = Infinity } = {}) {
  if (!existsSync(path)) return (response.writeHead(404).end(), 0);
  const etag = `"${statSync(path, { bigint: true }).mtimeNs}"`;
  if (cached.key !== path + etag) cached = { key: path + etag, file: readFileSync(path) };
  const { file } = cached;
  const range = ranges && /^bytes=(\d+)-(\d+)$/.exec(request.headers.range ?? "");
  if (!range)
    return (response.writeHead(200, { etag, "content-length": file.length, ...headers }).end(file), file.length);
  const start = Number(range[1]);
  if (start >= file.length) return (response.writeHead(416).end(), 0);
  const body = file.subarray(start, Math.min(Number(range[2]) + 1, start + most));
  const place = `bytes ${start}-${start + body.length - 1}/${file.length}`;
  response.writeHead(206, { etag, "content-range": place, "content-length": body.length, ...headers }).end(body);
  return body.length;
}

/**
 * A server of a new folder on loopback, until the test ends. `server.handle` may be replaced: it gets the request, the
 * response, and a function that answers as usual, or with the options of `answer`.
 */
export async function serve() {
  const server = {
    folder: temporaryFolder(),
    requests: [],
    bytes: 0,
    handle: (_request, _response, usual) => usual(),
    url: (name) => new URL(name, origin),
    async save(name, value, options = {}) {
      await save(join(server.folder, name), value, { sync: false, ...options });
      return server.url(name);
    },
  };
  const http = createServer((request, response) => {
    server.requests.push(request);
    const path = join(server.folder, decodeURIComponent(new URL(request.url, origin).pathname));
    void server.handle(request, response, (options) => void (server.bytes += answer(request, response, path, options)));
  });
  await once(http.listen(0, "127.0.0.1"), "listening");
  const origin = `http://127.0.0.1:${http.address().port}`;
  onTestFinished(() => {
    http.close();
    http.closeAllConnections();
  });
  return server;
}

/** Makes a response end after `size` bytes of its body, as when a connection is lost. */
export function cutAfter(response, size) {
  response.end = (body) => response.write(body.subarray(0, size), () => response.destroy());
}
