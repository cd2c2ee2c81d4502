import { createRequire } from "node:module";

/** Loads a package of ../packages. Its types are absent until the first run, so callers describe what they use. */
export const requirePeer: NodeJS.Require = createRequire(new URL("../packages/package.json", import.meta.url));
