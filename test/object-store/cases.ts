import { createHash, randomFillSync } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { inspect } from "node:util";
import { execa } from "execa";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { convert, load, open, save, serialize, tensor, TensorspanError } from "../../src/index.js";
import { pathTo } from "../checkpoint/support.js";
import { cli } from "../cli/support.js";
import { temporaryFolder } from "../process/support.js";
import { bytesOf, root } from "../support.js";
import { ACCOUNT, ENDPOINT, presign, put, signedHeaders, startMinio, urlOf } from "./minio.js";

const KEY = "private/runs/model.safetensors";

/** `embedding` is large enough to be read by several ranges. */
function randomModel() {
  const random = (length) => tensor(randomFillSync(new Int32Array(length)));
  return { bias: random(3), embedding: random(5_000_000), head: random(300_000) };
}

function digests(tensors) {
  const digest = (each) => createHash("sha256").update(bytesOf(each)).digest("hex");
  return Object.fromEntries(Object.entries(tensors).map(([name, each]) => [name, digest(each)]));
}

function expectNoSecret(text, url) {
  expect(text).not.toContain(url.searchParams.get("X-Amz-Signature"));
  expect(text).not.toContain(ACCOUNT.accessKeyId);
}

async function failureOf(promise) {
  const error = await promise.then(
    () => expect.unreachable("it succeeded"),
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(TensorspanError);
  return error;
}

const model = randomModel();
const expected = digests(model);

beforeAll(async () => {
  const stop = await startMinio();
  await put(KEY, await serialize(model, { format: "safetensors" }));
  return stop;
});

test("opens and converts through a presigned URL, which allows no HEAD", async () => {
  const url = await presign(KEY);
  expect((await fetch(url, { method: "HEAD" })).status).toBe(403);

  using checkpoint = await open(url);
  expect(checkpoint.names.toSorted()).toEqual(Object.keys(model));
  expect(digests({ head: await checkpoint.get("head") })).toEqual({ head: expected.head });
  expectNoSecret(inspect([checkpoint, checkpoint.info("head")], { depth: null }), url);

  const converted = pathTo("model.pt");
  expectNoSecret(JSON.stringify(await convert(url, converted, { sync: false })), url);
  expect(digests(await load(converted))).toEqual(expected);
});

test("the command inspects a presigned URL, and prints none of its secrets", async () => {
  const url = await presign(KEY);
  const { stdout, stderr, exitCode } = await cli(["inspect", url.href]);
  expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: "" });
  expect(stdout).toMatch(/embedding +int32 +\[5000000\]/);
  expectNoSecret(stdout + stderr, url);
});

test.each(["safetensors", "pytorch", "ztensor"])(
  "loads what `serialize` gave as %s, uploaded to a key with no extension",
  async (format) => {
    const key = `private/a%20folder/%C3%A9%2B${format}`;
    const body = await serialize(model, { format });
    expect((await fetch(await presign(key, {}, "PUT"), { method: "PUT", body })).status).toBe(200);
    expect(digests(await load(await presign(key)))).toEqual(expected);
  },
);

test("loads with a signature in `headers`", async () => {
  expect(digests(await load(urlOf(KEY), { headers: await signedHeaders(KEY) }))).toEqual(expected);
});

test.each([
  ["a wrong signature", KEY, { secretAccessKey: "another" }, 403],
  ["an expired signature", KEY, { datetime: "20200101T000000Z" }, 403],
  ["a missing object", "private/missing.safetensors", {}, 404],
])("%s gives an error with the object and the status, and no secret", async (_, key, signing, status) => {
  const url = await presign(key, signing);
  const error = await failureOf(load(url));
  const { stdout, stderr, exitCode } = await cli(["inspect", url.href]);
  expect(exitCode).not.toBe(0);
  for (const message of [error.message, stderr]) {
    expect(message).toContain(key);
    expect(message).toMatch(new RegExp(`\\b${status}\\b`));
  }
  expectNoSecret(inspect(error, { depth: null, showHidden: true }) + stdout + stderr, url);
});

test("an object that is replaced by one of the same size between `open` and `get` is an error", async () => {
  const key = "private/latest.safetensors";
  await put(key, await serialize(model, { format: "safetensors" }));
  const url = await presign(key);
  using checkpoint = await open(url);
  await put(key, await serialize(randomModel(), { format: "safetensors" }));
  const error = await failureOf(checkpoint.get("head"));
  expect(error.message).toMatch(/changed/);
  expectNoSecret(inspect(error, { depth: null, showHidden: true }), url);
});

test("loads shards from beside their index in a public bucket", async () => {
  const folder = temporaryFolder();
  await save(join(folder, "model.safetensors"), model, { maxShardSize: "1MB", sync: false });
  const names = readdirSync(folder);
  expect(names.length).toBeGreaterThan(2);
  for (const name of names) await put(`public/v1/${name}`, readFileSync(join(folder, name)));
  expect(digests(await load(urlOf("public/v1/model.safetensors.index.json")))).toEqual(expected);
});

test("follows a redirect to a presigned URL, and leaves the Authorization header behind", async () => {
  const url = await presign(KEY);
  const headers = { Authorization: "Bearer made-up-token" };
  // The store refuses a request that has both, so the load below would fail if the header followed.
  expect((await fetch(url, { headers })).status).toBe(400);
  const gateway = createServer((request, response) => {
    const isAllowed = request.headers.authorization === headers.Authorization;
    response.writeHead(isAllowed ? 302 : 401, isAllowed ? { Location: url.href } : {}).end();
  });
  onTestFinished(() => gateway.close().closeAllConnections());
  await once(gateway.listen(0, "127.0.0.1"), "listening");
  const front = new URL(`http://127.0.0.1:${gateway.address().port}/resolve/main/model.safetensors`);
  expect(digests(await load(front, { headers }))).toEqual(expected);
});

test("Python reads the files of s3fs and of fsspec's HTTP file system", async () => {
  const settings = { account: ACCOUNT, endpoint: ENDPOINT, key: KEY, presigned: await presign(KEY) };
  const env = { HOME: temporaryFolder(), PYTHONPATH: `${root}python`, AWS_EC2_METADATA_DISABLED: "true" };
  const args = [`${root}test/object-store/with_s3fs.py`, JSON.stringify(settings)];
  const { stdout } = await execa(process.env.PYTHON_WITH_S3FS!, args, { env, extendEnv: false });
  expect(JSON.parse(stdout)).toEqual({ opened: expected, loaded: expected, presigned: expected });
});
