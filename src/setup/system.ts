import { mkdir, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { which } from "../environment/discover.js";
import { TensorspanError } from "../errors.js";
import { cached } from "./cache.js";
import { attempt, type Command, type Context, report, run } from "./command.js";

/** How each package manager is told to install something. */
const INSTALL_COMMANDS = {
  apt: "sudo apt install",
  dnf: "sudo dnf install",
  pacman: "sudo pacman -S",
  brew: "brew install",
};

/** Something that the system provides, with each manager's packages for it, separated by spaces. */
export type SystemPackage = { name: string } & Record<keyof typeof INSTALL_COMMANDS, string>;

/** A library is present when the compiler finds its header. */
export type Library = SystemPackage & { header: string; testsOnly?: boolean };

/** The libraries that the native build links. CMake finds a fetched one through `CMAKE_PREFIX_PATH`. */
export const libraries: readonly Library[] = [
  { name: "Zstandard", header: "zstd.h", apt: "libzstd-dev", dnf: "libzstd-devel", pacman: "zstd", brew: "zstd" },
  {
    name: "libdeflate",
    header: "libdeflate.h",
    apt: "libdeflate-dev",
    dnf: "libdeflate-devel",
    pacman: "libdeflate",
    brew: "libdeflate",
  },
  { name: "zlib", header: "zlib.h", apt: "zlib1g-dev", dnf: "zlib-devel", pacman: "zlib", brew: "zlib" },
  {
    name: "OpenSSL",
    header: "openssl/sha.h",
    apt: "libssl-dev",
    dnf: "openssl-devel",
    pacman: "openssl",
    brew: "openssl",
  },
  { name: "xxHash", header: "xxhash.h", apt: "libxxhash-dev", dnf: "xxhash-devel", pacman: "xxhash", brew: "xxhash" },
  {
    name: "RapidJSON",
    header: "rapidjson/reader.h",
    apt: "rapidjson-dev",
    dnf: "rapidjson-devel",
    pacman: "rapidjson",
    brew: "rapidjson",
  },
  {
    name: "utf8proc",
    header: "utf8proc.h",
    apt: "libutf8proc-dev",
    dnf: "utf8proc-devel",
    pacman: "libutf8proc",
    brew: "utf8proc",
  },
  {
    name: "GoogleTest",
    header: "gtest/gtest.h",
    testsOnly: true,
    apt: "libgtest-dev",
    dnf: "gtest-devel",
    pacman: "gtest",
    brew: "googletest",
  },
];

export const compilerPackage: SystemPackage = {
  name: "A C++20 compiler",
  apt: "g++",
  dnf: "gcc-c++",
  pacman: "gcc",
  brew: "llvm",
};

export const pipPackage: SystemPackage = {
  name: "pip",
  apt: "python3-pip-whl",
  dnf: "python3-pip",
  pacman: "python-pip",
  brew: "python",
};

export function pythonHeadersPackage(version: string): SystemPackage {
  return {
    name: "Python.h",
    apt: `libpython${version}-dev`,
    dnf: `python${version}-devel`,
    pacman: "python",
    brew: `python@${version}`,
  };
}

/** The error for something missing, which ends with the command that installs it on this system. */
export function missingPackage(wanted: SystemPackage, context: Context, cause?: unknown): TensorspanError {
  const commands = (["apt", "dnf", "pacman", "brew"] as const).map((manager) => ({
    present: which(manager, context.env) !== undefined,
    text: `  ${INSTALL_COMMANDS[manager]} ${wanted[manager]}`,
  }));
  const advice = commands.find(({ present }) => present)?.text ?? commands.map(({ text }) => text).join("\n");
  const reason = cause instanceof Error ? `${cause.message}\n` : "";
  return new TensorspanError("ERR_SETUP", `${reason}${wanted.name} is missing. Install it with:\n${advice}`, { cause });
}

/** Unpacks the distribution's own packages into the cache, without root, and returns their `usr` folder. */
export async function fetchSystemPackage(wanted: SystemPackage, context: Context): Promise<string> {
  if (!which("apt-get", context.env) || !which("dpkg", context.env)) throw missingPackage(wanted, context);
  try {
    const key = [await readFile("/etc/os-release", "utf8"), process.arch, wanted.apt];
    const folder = await cached("system", key, context, async (root) => {
      report(`${wanted.name} is missing; unpacking ${wanted.apt} into ${root}`);
      await unpackDebianPackages(wanted.apt.split(" "), root, context);
    });
    return join(folder, "usr");
  } catch (cause) {
    throw missingPackage(wanted, context, cause);
  }
}

async function unpackDebianPackages(names: string[], root: string, context: Context): Promise<void> {
  const cwd = join(root, "download");
  const lists = join(cwd, "lists");
  await mkdir(join(lists, "partial"), { recursive: true });
  if ((await attempt(["apt-get", "download", ...names], context, { cwd })) === undefined) {
    // The system's package lists are stale or, in a container, absent, and only root may update those.
    const apt: Command = ["apt-get", "-o", `Dir::State::Lists=${lists}`, "-o", `Dir::Cache=${cwd}`];
    await run("fetch the package lists", [...apt, "update"], context, { cwd });
    await run(`download ${names.join(", ")}`, [...apt, "download", ...names], context, { cwd });
  }
  for (const file of await readdir(cwd)) {
    if (file.endsWith(".deb")) await run(`unpack ${file}`, ["dpkg", "-x", join(cwd, file), root], context);
  }
  await rm(cwd, { recursive: true });
}
