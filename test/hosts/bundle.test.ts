import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { temporaryFolder } from "../process/support.js";
import { python, root } from "../support.js";

const APP = `import { ones, spawn } from "tensorspan";
spawn().then(async (py) => console.log((await py.call("numpy:negative", [ones([2])])).data.join()));`;

async function runBundled(format, external) {
  const folder = temporaryFolder();
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(root, join(folder, "node_modules/tensorspan"));
  const app = join(folder, "app.js");
  writeFileSync(app, APP);
  const outfile = join(folder, format === "esm" ? "out/app.mjs" : "out/app.cjs");
  await build({ entryPoints: [app], outfile, format, external, bundle: true, platform: "node", logLevel: "error" });
  return execa(process.execPath, [outfile], { env: { TENSORSPAN_PYTHON: python }, reject: false });
}

describe.each(["esm", "cjs"])("an app that esbuild bundles as %s", (format) => {
  test("names the setting that it needs, as it starts", async () => {
    const { exitCode, stderr } = await runBundled(format, []);
    expect(exitCode).toBe(1);
    expect(stderr).toMatch(/^TensorspanError: tensorspan cannot be bundled.*--external:tensorspan/m);
  });

  test.runIf(format === "esm" || process.features.require_module)("works with that setting", async () => {
    expect(await runBundled(format, ["tensorspan"])).toMatchObject({ exitCode: 0, stdout: "-1,-1" });
  });
});
