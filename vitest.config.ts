import { defineConfig } from "vitest/config";

export default defineConfig({
  // Node 20 has no `using`, so it must be compiled away.
  oxc: { target: "node20" },
  test: {
    include: ["test/**/*.test.ts"],
    // These take minutes. Each has a script of its own, such as `npm run test:slow`.
    exclude: [
      "test/slow/**",
      "test/docs/**",
      "test/examples/**",
      "test/install/**",
      "test/ray/**",
      "test/sanitize/**",
      "**/node_modules/**",
    ],
    tags: [
      { name: "network", description: "Downloads something, so `npm test` leaves it to `npm run test:marked`." },
      { name: "slow", description: "Takes seconds, so `npm test` leaves it to `npm run test:marked`." },
    ],
    pool: "forks",
    execArgv: ["--expose-gc"],
    maxWorkers: 2,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
