import { realpath, writeFile } from "node:fs/promises";
import { machine } from "node:os";
import { dirname, join } from "node:path";
import { which } from "../../src/environment/discover.js";
import { shellCommand } from "../../src/environment/install-command.js";
import { cached } from "../../src/setup/cache.js";
import { attempt, type Context } from "../../src/setup/command.js";
import { fetchSystemPackage, missingPackage, type SystemPackage } from "../../src/setup/system.js";

const clangPackage: SystemPackage = {
  name: "Clang 16",
  apt: "clang-16 libclang-cpp16 libclang-common-16-dev libclang-rt-16-dev llvm-16 libllvm16 libz3-4 libedit2",
  dnf: "clang16 compiler-rt16 llvm16",
  pacman: "clang16 compiler-rt16 llvm16",
  brew: "llvm@16",
};

export interface Clang {
  cc: string;
  cxx: string;
  symbolizer: string;
  /** What a program that was not built with AddressSanitizer must preload to use a module that was. */
  asanRuntime: string;
}

/** The system's Clang 16 where it has its sanitizers, or else the distribution's packages, unpacked in the cache. */
export async function findClang(context: Context): Promise<Clang> {
  const installed = which("clang-16", context.env);
  const clang =
    (installed && (await inspect(dirname(await realpath(installed)), context))) ||
    (await inspect(await fetchClang(context), context));
  if (!clang) throw missingPackage(clangPackage, context);
  return clang;
}

async function inspect(bin: string, context: Context): Promise<Clang | undefined> {
  const [cc, cxx, symbolizer] = [join(bin, "clang"), join(bin, "clang++"), join(bin, "llvm-symbolizer")];
  const asanRuntime = await attempt([cc, `-print-file-name=libclang_rt.asan-${machine()}.so`], context);
  // For a file that it lacks, Clang prints the bare name.
  const isWhole = asanRuntime?.startsWith("/") && (await attempt([symbolizer, "--version"], context));
  return asanRuntime && isWhole ? { cc, cxx, symbolizer, asanRuntime } : undefined;
}

/** Returns a folder of launchers, since the unpacked programs do not find their libraries by themselves. */
async function fetchClang(context: Context): Promise<string> {
  const usr = await fetchSystemPackage(clangPackage, context);
  const libraries = `LD_LIBRARY_PATH=${join(usr, "lib", `${machine()}-linux-gnu`)}`;
  return cached("clang", [usr], context, async (folder) => {
    for (const name of ["clang", "clang++", "llvm-symbolizer"]) {
      const command = shellCommand(["env", libraries, join(usr, "lib/llvm-16/bin", name)]);
      await writeFile(join(folder, name), `#!/bin/sh\nexec ${command} "$@"\n`, { mode: 0o755 });
    }
  });
}
