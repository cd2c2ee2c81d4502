import { join } from "node:path";
import { execa } from "execa";
import { cached } from "../src/setup/cache.js";

/** Installs a package of conda-forge, such as `python=3.11`, into the cache. Gives the folder that has its programs. */
export async function fetchPrograms(wanted) {
  const folder = await cached("test-runtimes", [wanted], { env: process.env, verbose: false }, async (root) => {
    const channel = ["--override-channels", "--channel", "conda-forge"];
    await execa`micromamba create --yes --quiet --prefix ${join(root, "env")} ${channel} ${wanted}`;
  });
  return join(folder, "env/bin");
}
