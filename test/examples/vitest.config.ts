import { defineConfig } from "vitest/config";

// These tests download models and use every core, so they run one at a time.
export default defineConfig({
  // Node 20 has no `using`, so it must be compiled away.
  oxc: { target: "node20" },
  test: {
    include: ["test/examples/*.test.ts"],
    fileParallelism: false,
    testTimeout: 120_000,
    hookTimeout: 60_000,
  },
});
