import { existsSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { FROM_PATH, type Interpreter } from "./discover.js";

/** The shell command that makes `packages` importable by `interpreter`, for an error message. */
export function installCommand(interpreter: Interpreter, packages: readonly string[]): string {
  const { path } = interpreter;
  const pipInstall = shellCommand([path, "-m", "pip", "install", ...packages]);
  const config = venvConfigOf(path);
  if (existsSync(config)) {
    if (existsSync(join(dirname(path), "pip"))) return pipInstall;
    return /^uv\s*=/m.test(readFileSync(config, "utf8"))
      ? shellCommand(["uv", "pip", "install", "--python", path, ...packages])
      : `${shellCommand([path, "-m", "ensurepip"])} && ${pipInstall}`;
  }
  if (interpreter.source === FROM_PATH && isExternallyManaged(path)) {
    return shellCommand(["npx", "tensorspan", "setup", ...packages]);
  }
  return pipInstall;
}

/** What to do about an interpreter that lacks the worker's own `packages`, which set-up installs unasked. */
export function setupAdvice(interpreter: Interpreter, packages: readonly string[]): string {
  const { path, source } = interpreter;
  const setup = "npx tensorspan setup";
  if (!existsSync(venvConfigOf(path)) && isExternallyManaged(path)) {
    return source === FROM_PATH
      ? `Run: ${setup}`
      : `pip refuses to change it, so leave out ${source} and run: ${setup}`;
  }
  const command = installCommand(interpreter, packages);
  // A launcher, such as pyenv's, can hide that pip will refuse.
  return source === FROM_PATH ? `Run: ${setup}\nOr, to install them in that Python: ${command}` : `Run: ${command}`;
}

/** Joins words so that a POSIX shell reads back exactly those words. */
export function shellCommand(words: readonly string[]): string {
  return words.map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

function venvConfigOf(path: string): string {
  return join(dirname(path), "..", "pyvenv.cfg");
}

/** Distributions mark their own Python with this file (PEP 668), and pip then refuses to install into it. */
function isExternallyManaged(path: string): boolean {
  if (!existsSync(path)) return false;
  const real = realpathSync(path);
  return existsSync(join(dirname(real), "..", "lib", basename(real), "EXTERNALLY-MANAGED"));
}
