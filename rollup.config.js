// Joins the modules that tsc wrote into dist/index.js and a few chunks, since Node's loader takes its time for each
// file. What `import()` names gets a chunk of its own. This file imports no package, so that set-up can run it anywhere.
import { readFileSync } from "node:fs";
import { isAbsolute } from "node:path";

export default {
  input: "dist/modules/index.js",
  external: (id) => !id.startsWith(".") && !isAbsolute(id),
  treeshake: false,
  // The helpers that tsc writes for `using` read `this`.
  context: "undefined",
  plugins: [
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
