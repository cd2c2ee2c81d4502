import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { resolveInterpreter } from "../../src/setup/interpreter.js";
import { fetchPrograms } from "../conda-forge.js";
import { python, root } from "../support.js";

test("checkpoints are read from an S3-compatible server", { tags: ["network"], timeout: 600_000 }, async () => {
  const [programs, withS3fs] = await Promise.all([
    fetchPrograms("minio-server=2025.01.20.14.49.07"),
    resolveInterpreter({ python, packages: ["s3fs==2026.9.0", "numpy"] }),
  ]);
  // The server and its clients must share a namespace, so the cases need a runner of their own inside it.
  const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run"];
  const { stdout } = await execa(
    python,
    ["scripts/isolation/namespace.py", ...vitest, "--config", "test/object-store/isolated.config.ts"],
    {
      cwd: root,
      env: { NO_COLOR: "1", MINIO: join(programs, "minio"), PYTHON_WITH_S3FS: withS3fs.path },
    },
  );
  expect(stdout).toMatch(/Tests +(\d+) passed \(\1\)/);
});
