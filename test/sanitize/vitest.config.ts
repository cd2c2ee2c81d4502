import { defineConfig } from "vitest/config";
import quick from "../../vitest.config.js";

// `npm run test:sanitize` runs this in a copy of the checkout that has the instrumented binaries.
export default defineConfig({
  ...quick,
  test: {
    ...quick.test,
    include: [
      "test/{sanitize,bridge,protocol,process,memory,connect,remote,dlpack,checkpoint}/**/*.test.ts",
      "test/tensor/{create,scope,views}.test.ts",
      "test/conformance/kinds/{ring,zeromq}.test.ts",
    ],
    exclude: [],
    // That test leaves no descriptor free, and UndefinedBehaviorSanitizer needs a pipe to check an object's type.
    testNamePattern: /^(?!.*however few are free)/,
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
