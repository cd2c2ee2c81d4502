import { defineConfig } from "vitest/config";

// A test runs all the samples of one page, in processes of their own.
export default defineConfig({
  test: {
    include: ["test/docs/*.test.ts"],
    maxConcurrency: 2,
    testTimeout: 600_000,
  },
});
