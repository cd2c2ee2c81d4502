import { delimiter, join } from "node:path";
import { execa } from "execa";
import { packageRoot } from "../../src/environment/index.js";

const OF_THE_CHECKOUT = /^(npm_|TENSORSPAN_(PYTHON|BUILD_DIR)$|VIRTUAL_ENV$|CONDA_PREFIX$|NODE_PATH$)/;

/** A user's shell, with nothing of the checkout or of the npm script that runs these tests. */
const userEnv = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_THE_CHECKOUT.test(name))),
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.startsWith(packageRoot))
    .join(delimiter),
};

export const shellIn = (cwd, env = {}) => execa({ cwd, env: { ...userEnv, ...env }, extendEnv: false });

/** The variables with which ccache, where it is CMake's launcher, gives a build of `source` the checkout's objects. */
export function reusingObjects(source) {
  return {
    CCACHE_BASEDIR: source,
    CMAKE_TOOLCHAIN_FILE: join(packageRoot, "test/install/same-flags.cmake"),
    // Left alone, a wheel's build calls the same compiler by another name.
    CXX: process.env.CXX ?? "c++",
  };
}
