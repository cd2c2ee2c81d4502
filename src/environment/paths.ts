import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { TensorspanError } from "../errors.js";

/** Where this code can be in the package: in the source, in the command's modules, or in the library's main chunk. */
const OWN_PLACES = /\/((src|dist\/modules)\/environment\/paths|dist\/chunks\/tensorspan-index)\.[jt]s($|[?#])/;

function findPackageRoot(): string {
  // Undefined in a CommonJS bundle.
  const url: string | undefined = import.meta.url;
  const place = url && OWN_PLACES.exec(url);
  if (place) return resolve(fileURLToPath(url.slice(0, place.index + 1)));
  const problem = "tensorspan cannot be bundled, because it loads its addon and Python package from its own folder.";
  const advice = "Mark it as external (for esbuild, --external:tensorspan), and keep it in node_modules.";
  throw new TensorspanError("ERR_NOT_BUILT", `${problem} ${advice}`);
}

/** The folder that holds tensorspan's package.json. */
export const packageRoot: string = findPackageRoot();

/** The folder to put on a worker's module path, so that `import tensorspan` finds this package's own copy. */
export const pythonPackageDir: string = join(packageRoot, "python");

/** The folder for Python environments and build tools. Everything in it can be made again. */
export function cacheDir(env: NodeJS.ProcessEnv = process.env): string {
  if (env.TENSORSPAN_CACHE_DIR) return resolve(env.TENSORSPAN_CACHE_DIR);
  // The XDG specification says to ignore a relative path.
  const base = env.XDG_CACHE_HOME && isAbsolute(env.XDG_CACHE_HOME) ? env.XDG_CACHE_HOME : join(homedir(), ".cache");
  return join(base, "tensorspan");
}
