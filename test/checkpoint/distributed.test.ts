import { cpSync, readdirSync, readFileSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { FormatError, load, open } from "../../src/index.js";
import { cli, cliJson } from "../cli/support.js";
import { python, root } from "../support.js";
import { digests, KiB, serve } from "./sources/support.js";
import { pathTo } from "./support.js";

const SAVE = `
import sys, torch
from distributed_files import save
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

weights = {"rows": torch.randn(600, 500), "columns": torch.randn(500, 600), "grid": torch.randn(160, 160)}
boxes = {
    "model.rows": [((0, 0), (300, 500)), ((300, 0), (300, 500))],
    "model.columns": [((0, 0), (500, 299)), ((0, 299), (500, 301))],
    "model.grid": [((row, column), (8, 8)) for row in range(0, 160, 8) for column in range(0, 160, 8)],
}
state = {"model": weights, "steps": {str(step): step for step in range(50)}}
save(sys.argv[1] + "/raw", state, boxes, thread_count=3)
save(sys.argv[1] + "/zstd", state, boxes, _extensions=[ZStandard()])
dcp_to_torch_save(sys.argv[1] + "/raw", sys.argv[1] + "/joined.pt")
`;

describe("a distributed checkpoint", { tags: "slow", timeout: 120_000 }, () => {
  test("loads as PyTorch joins it: from its folder, over HTTP in few requests, and in the command", async () => {
    const server = await serve();
    await execa(python, ["-c", SAVE, server.folder], { cwd: `${root}python/tests/formats` });
    const joined = join(server.folder, "joined.pt");
    const expected = await load<any>(joined);
    for (const name of ["raw", "zstd"]) {
      const folder = join(server.folder, name);
      const url = server.url(`${name}/.metadata`);
      server.bytes = server.requests.length = 0;
      for (const [source, options] of [[folder], [folder, { mmap: false }], [url, { verify: true }]] as any) {
        const { model, steps } = await load<any>(source, options);
        expect([digests(model), steps]).toEqual([digests(expected.model), expected.steps]);
      }
      const total = readdirSync(folder).reduce((sum, file) => sum + statSync(join(folder, file)).size, 0);
      expect(server.bytes).toBeLessThan(total + 100 * KiB);
      expect(server.requests.length).toBeLessThan(45);

      server.bytes = server.requests.length = 0;
      using checkpoint = await open(url);
      expect(server.requests.length).toBeLessThan(10);
      expect(server.bytes).toBeLessThan(statSync(join(folder, ".metadata")).size + 250 * KiB);
      server.bytes = 0;
      await checkpoint.get("model.rows");
      expect(server.bytes).toBeLessThan(checkpoint.info("model.rows").storedSize + 8 * KiB);

      expect((await cliJson(["inspect", folder])).json.format).toBe("pytorch-distributed");
      const target = pathTo("a.safetensors");
      for (const args of [
        ["verify", folder],
        ["convert", folder, target],
        ["diff", folder, joined],
      ]) {
        expect(await cli(args)).toMatchObject({ exitCode: 0 });
      }
      expect(digests((await load<any>(target)).model)).toEqual(digests(expected.model));
    }

    await expect(load(readFileSync(join(server.folder, "raw/.metadata")))).rejects.toThrow(/needs the file "__0_\d/);
    cpSync(join(server.folder, "raw"), join(server.folder, "cut"), { recursive: true });
    truncateSync(join(server.folder, "cut/__0_1.distcp"), 100 * KiB);
    const error = await load(server.url("cut/.metadata")).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(FormatError);
    expect(error.message).toMatch(/"__0_1.distcp" has 102400 bytes/);
  });
});
