import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { save, tensor } from "../../src/index.js";
import { pathTo } from "../checkpoint/support.js";
import { cli, cliJson } from "./support.js";

async function saved(name, options = {}) {
  const path = pathTo(name);
  await save(path, { a: tensor(new Int8Array(Buffer.from("the data"))), b: tensor([1, 2]) }, options);
  return path;
}

test("says which files had checksums", async () => {
  const [summed, plain] = [await saved("summed.zt"), await saved("plain.gguf")];
  expect(await cli(["verify", summed, plain])).toMatchObject({
    exitCode: 0,
    stdout: [
      `${summed}: ok`,
      "  Checksums match for 2 tensors.",
      `${plain}: ok`,
      "  No checksum for 2 tensors: the structure is sound, but a changed value would not show.",
    ].join("\n"),
  });
});

test("goes on after damage, which exits with 1, and a missing file, which exits with 3", async () => {
  const [flipped, cut, sound] = [await saved("flipped.zt"), await saved("cut.safetensors"), await saved("sound.mega")];
  const bytes = readFileSync(flipped);
  bytes[bytes.indexOf("the data")] ^= 1;
  writeFileSync(flipped, bytes);
  truncateSync(cut, readFileSync(cut).length - 1);
  const [{ exitCode, json }, missing] = await Promise.all([
    cliJson(["verify", flipped, cut, sound]),
    cli(["verify", pathTo("missing.zt"), flipped]),
  ]);
  expect(exitCode).toBe(1);
  expect(json).toMatchObject({
    ok: false,
    files: [
      { path: flipped, status: "damaged", error: { code: "ERR_CHECKSUM", message: expect.stringContaining('"a"') } },
      { status: "damaged", error: { code: "ERR_FORMAT" } },
      { status: "ok", format: "mega" },
    ],
  });
  expect(missing).toMatchObject({ exitCode: 3, stdout: expect.stringMatching(/: failed\n.*\n.*: damaged\n/) });
});

test("does not call a sound file of an unsupported kind damaged", async () => {
  const path = pathTo("untyped.npy");
  await save(path, tensor([1]));
  writeFileSync(path, readFileSync(path, "latin1").replace("'<f4'", "'|V4'"), "latin1");
  expect(await cliJson(["verify", path])).toMatchObject({
    exitCode: 3,
    json: { files: [{ status: "failed", error: { code: "ERR_UNSUPPORTED" } }] },
  });
});
