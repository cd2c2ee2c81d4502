import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";
import quick from "../../vitest.config.js";

/** The cluster is shared, so the test that kills one of its nodes comes last. */
class NodeLossLast extends BaseSequencer {
  override async sort(files) {
    const rank = ({ moduleId }) => Number(moduleId.endsWith("node-loss.test.ts"));
    return files.toSorted((a, b) => rank(a) - rank(b));
  }
}

// `npm run test:ray` runs these inside scripts/ray/rig.py, which starts the cluster.
export default defineConfig({
  // Node 20 has no `using`, so it must be compiled away.
  oxc: { target: "node20" },
  test: {
    include: ["test/ray/*.test.ts"],
    tags: quick.test!.tags,
    execArgv: ["--expose-gc"],
    fileParallelism: false,
    sequence: { sequencer: NodeLossLast },
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
