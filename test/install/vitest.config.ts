import { defineConfig } from "vitest/config";

// These tests download packages and, unless ccache has the checkout's objects, compile the native code three times.
export default defineConfig({
  test: {
    include: ["test/install/*.test.ts"],
    globalSetup: "test/install/source.ts",
    maxWorkers: 2,
    testTimeout: 1_200_000,
    hookTimeout: 1_200_000,
  },
});
