// Joins the modules that tsc wrote into dist/index.js and a few chunks, since Node's loader takes its time for each
// file. What `import()` names gets a chunk of its own. This file imports no package, so that set-up can run it anywhere.
import { readFileSync } from "node:fs";
import { isAbsolute } from "node:path";

// An import of node:util reads all its properties, for which Node 24 loads streams and worker_threads.
const UTIL = "\0util";
const REQUIRE_UTIL = `
import { createRequire } from "node:module";
const util = createRequire(process.execPath)("node:util");
export const { inspect, types } = util;
export default util;`;

export default {
  input: "dist/modules/index.js",
  external: (id) => !id.startsWith(".") && !isAbsolute(id) && id !== "node:util" && id !== UTIL,
  treeshake: false,
  plugins: [
    {
      name: "require-util",
      resolveId: (id) => (id === "node:util" ? UTIL : null),
      load: (id) => (id === UTIL ? { code: REQUIRE_UTIL, syntheticNamedExports: true } : null),
    },
    {
      name: "maps-to-typescript",
      load: (id) => ({ code: readFileSync(id, "utf8"), map: readFileSync(`${id}.map`, "utf8") }),
    },
  ],
  output: {
    dir: "dist",
    // src/environment/paths.ts knows by this name that it is not in an application's bundle.
    chunkFileNames: "chunks/tensorspan-[name].js",
    hoistTransitiveImports: false,
    sourcemap: true,
    sourcemapExcludeSources: true,
  },
};
