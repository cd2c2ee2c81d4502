import { inspect } from "node:util";
import { expect, test } from "vitest";
import { convert, load, open, save } from "../../../src/index.js";
import { cli, cliJson } from "../../cli/support.js";
import { MiB } from "../../process/support.js";
import { pathTo } from "../support.js";
import { digests, noise, serve } from "./support.js";

const headers = { authorization: "Bearer SECRET", "X-Api-Key": "SECRET", unset: undefined };

function withSecrets(url) {
  return Object.assign(new URL(url), { username: "SECRET", password: "SECRET", search: "?sig=SECRET", hash: "SECRET" });
}

const seen = (server) => JSON.stringify(server.requests.map(({ url, headers: all }) => [url, all]));
const redirect = (response, location) => response.writeHead(302, { location }).end();

test.each([
  ["an object", headers],
  ["a Headers", new Headers({ "x-api-key": "SECRET" })],
  ["pairs", [["x-api-key", "SECRET\n"]]],
])("headers as %s go with each request, also after a redirect on the same origin", async (_, given) => {
  const server = await serve();
  await server.save("v2/", noise(MiB, MiB), { maxShardSize: MiB });
  server.handle = ({ url }, response, usual) =>
    url === "/latest.json" ? redirect(response, "/v2/model.safetensors.index.json") : usual();
  await convert(server.url("latest.json"), pathTo("a.zt"), { headers: given, sync: false });
  expect(new Set(server.requests.map((request) => request.headers["x-api-key"]))).toEqual(new Set(["SECRET"]));
});

test("a URL's user and password reach its shards", async () => {
  const server = await serve();
  await server.save("m.safetensors", noise(9, 9), { maxShardSize: 9 });
  await load(Object.assign(server.url("m.safetensors.index.json"), { username: "a", password: "b" }));
  expect(server.requests.map((request) => request.headers.authorization)).toEqual(Array(3).fill("Basic YTpi"));
});

test("no credential follows a redirect to another origin, or comes back from one", async () => {
  const [hub, store] = [await serve(), await serve()];
  const tensors = noise(MiB, MiB);
  await store.save("m.safetensors", tensors, { maxShardSize: MiB });
  hub.handle = ({ url }, response) => redirect(response, store.url(url.split("?")[0]).href);
  const url = withSecrets(hub.url("m.safetensors.index.json"));
  expect(digests(await load(url, { headers }))).toEqual(digests(tensors));
  expect(seen(store)).not.toMatch(/SECRET|authorization|referer/);
  // Each file's redirect is followed once.
  expect(hub.requests).toHaveLength(3);

  store.handle = (_request, response) => redirect(response, hub.url("back").href);
  hub.handle = ({ url: path }, response) =>
    path === "/back" ? response.writeHead(401).end() : redirect(response, store.url("x").href);
  await expect(load(url, { headers })).rejects.toThrow(/401 Unauthorized, after a redirect/);
  expect(JSON.stringify(hub.requests.at(-1).headers)).not.toMatch(/SECRET|authorization/);
});

test("a redirect's signed URL is renewed when it has expired", async () => {
  const [hub, store] = [await serve(), await serve()];
  const tensors = noise(MiB);
  await store.save("a.safetensors", tensors);
  let valid = 1;
  hub.handle = (_request, response) => redirect(response, store.url(`a.safetensors?${valid}`).href);
  store.handle = ({ url }, response, usual) => (url.endsWith(`?${valid}`) ? usual() : response.writeHead(403).end());
  using checkpoint = await open(hub.url("a.safetensors"));
  valid = 2;
  expect(digests(await checkpoint.getMany())).toEqual(digests(tensors));
});

test("no error, and nothing of an open checkpoint, shows a credential", async () => {
  const server = await serve();
  const url = withSecrets(await server.save("a.safetensors", noise(MiB)));
  using checkpoint = await open(url, { headers });
  expect([checkpoint.path, checkpoint.info("t0").file]).toEqual(Array(2).fill(server.url("a.safetensors").href));
  const failures = [
    () => load(url.href),
    () => load(Object.assign(new URL(url), { protocol: "ftp:" })),
    () => save(url, {}),
    () => save(url.href, {}),
    () => load(url, { headers: [["Bearer SECRET", ""]] }),
    () => load(url, { headers: { authorization: "SECRET\nSECRET" } }),
    () => load(url, { headers: "SECRET" }),
    () => checkpoint.get("absent"),
    ...[
      (response) => response.writeHead(403, "SECRET").end("SECRET"),
      (response) => redirect(response, url.href),
      (response) => redirect(response, "file:///SECRET"),
      (response) => redirect(response, "http://[SECRET"),
    ].flatMap((fault) =>
      [() => load(url, { headers }), () => checkpoint.get("t0")].map((read) => () => {
        server.handle = (_request, response) => fault(response);
        return read();
      }),
    ),
  ];
  for (const fail of failures) {
    const error = await fail().catch((thrown) => thrown);
    expect(error.code).toMatch(/^ERR_(FILE|INVALID_ARGUMENT)$/);
    expect(inspect([error, checkpoint], { depth: null, showHidden: true })).not.toContain("SECRET");
  }
});

test.each([(text) => text, (text) => JSON.stringify({ text }), (text) => `${text.slice(-6)}\0`])(
  "a page that repeats the request is not quoted",
  async (page) => {
    const server = await serve();
    server.handle = ({ url }, response) => response.end(page(url));
    const error = await load(server.url("a.pt?key=SECRET")).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "ERR_FORMAT", message: expect.not.stringContaining("SECRET") });
  },
);

test("a password may have a percent sign", async () => {
  const server = await serve();
  await load(Object.assign(await server.save("a.safetensors", noise(1)), { username: "u", password: "100%" }));
  expect(server.requests[0].headers.authorization).toBe(`Basic ${btoa("u:100%")}`);
});

test("an object that is no source is named by its class alone", async () => {
  const href = "http://127.0.0.1/a.pt?key=SECRET";
  await expect(load(new Request(href))).rejects.toThrow(/got an object of the class Request\. It may/);
  await expect(load({ href })).rejects.toThrow(/got an object of the class Object\. It may/);
});

test("a string is a path, and makes no request", async () => {
  const server = await serve();
  const { href } = await server.save("a.safetensors", noise(1));
  const message = expect.stringContaining("pass new URL(text)");
  await expect(load(href)).rejects.toMatchObject({ code: "ERR_FILE", cause: { code: "ENOENT" }, message });
  expect(server.requests).toEqual([]);
});

test("each command takes a URL and headers, and prints no credential", async () => {
  const server = await serve();
  const { href } = withSecrets(await server.save("a.zt", noise(2 * MiB, 2 * MiB)));
  server.handle = (request, response, usual) =>
    request.headers.key === "SECRET" ? usual() : response.writeHead(401).end();
  const header = ["-H", "Key: SECRET"];
  const target = pathTo("b.safetensors");
  const results = [await cliJson(["inspect", href, ...header])];
  expect(results[0].json.totals.bytes).toBe(4 * MiB);
  expect(server.bytes).toBeLessThan(MiB / 8);
  results.push(await cliJson(["convert", href, target, ...header]));
  results.push(
    ...(await Promise.all([
      cli(["inspect", href, "--stats", ...header]),
      cli(["verify", href, ...header]),
      cliJson(["diff", href, target, ...header]),
      cli(["inspect", href]),
      cli(["inspect", href, "-H", "SECRET"]),
      cli(["inspect", href, href]),
      cli(["convert", target, href]),
      cli(["inspect", href, "--headers=Key: SECRET"]),
      cli(["verify", "s3://user:SECRET@bucket/a.pt"]),
    ])),
  );
  expect(results.map(({ exitCode }) => exitCode)).toEqual([0, 0, 0, 0, 0, 3, 2, 2, 3, 2, 3]);
  expect(results.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain("SECRET");
});
