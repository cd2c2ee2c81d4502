import { defineConfig } from "vitest/config";
import quick from "../../vitest.config.js";

// These tests take gigabytes of memory or every core, so they run one at a time.
export default defineConfig({
  ...quick,
  test: {
    ...quick.test,
    include: ["test/slow/**/*.test.ts"],
    exclude: [],
    fileParallelism: false,
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
