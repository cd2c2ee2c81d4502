import { accessSync, constants, existsSync, lstatSync, statSync } from "node:fs";
import { delimiter, dirname, join, resolve } from "node:path";
import { TensorspanError } from "../errors.js";

export interface Interpreter {
  /** Absolute, with links left as they are: a virtual environment's interpreter is a link to one outside it. */
  path: string;
  /** How it was chosen, in words for a message. */
  source: string;
}

export interface Search {
  python?: string | undefined;
  cwd: string;
  env: NodeJS.ProcessEnv;
}

/** The `source` of the last resort, which is nobody's choice. */
export const FROM_PATH = "python3 on PATH";

/** Finds the interpreter by looking at files alone. Throws `ERR_PYTHON_NOT_FOUND` with all that it tried. */
export function findInterpreter(search: Search): Interpreter {
  const { python, env } = search;
  if (python !== undefined) return named(python, "the python option", search);
  if (env.TENSORSPAN_PYTHON) return named(env.TENSORSPAN_PYTHON, "TENSORSPAN_PYTHON", search);
  const tried = ["the python option: not given", "TENSORSPAN_PYTHON: not set"];

  for (const source of ["VIRTUAL_ENV", "CONDA_PREFIX"]) {
    const prefix = env[source];
    const path = prefix && interpreterIn(resolve(prefix));
    if (path && isExecutable(path)) return { path, source };
    tried.push(`${source}: ${path ? `${path} ${fault(path)}` : "not set"}`);
  }

  // A worker that runs in some data folder still belongs to the host's project.
  for (const start of new Set([resolve(search.cwd), process.cwd()])) {
    const venv = ancestors(start)
      .map((folder) => join(folder, ".venv"))
      .find(isTrustedEnvironment);
    if (!venv) {
      tried.push(`.venv: none in ${start} or above`);
      continue;
    }
    const path = interpreterIn(venv);
    if (isExecutable(path)) return { path, source: "the nearest .venv" };
    throw notFound([...tried, `.venv: ${path} ${fault(path)}`], `Delete ${venv} and run \`npx tensorspan setup\`.`);
  }

  const path = which("python3", env);
  if (path) return { path, source: FROM_PATH };
  throw notFound(
    [...tried, `python3: not on PATH (${env.PATH ?? ""})`],
    "Install Python 3.11 or later, then run `npx tensorspan setup`.",
  );
}

/** The path of the interpreter in a virtual or conda environment. */
export function interpreterIn(prefix: string): string {
  return join(prefix, "bin", "python");
}

/** The first executable file called `command` on `PATH`. */
export function which(command: string, env: NodeJS.ProcessEnv): string | undefined {
  return (env.PATH ?? "")
    .split(delimiter)
    .filter((folder) => folder !== "")
    .map((folder) => resolve(folder, command))
    .find(isExecutable);
}

/** `folder` and each folder above it, nearest first. */
export function ancestors(folder: string): string[] {
  const parent = dirname(folder);
  return parent === folder ? [folder] : [folder, ...ancestors(parent)];
}

/** An interpreter that the user named is never replaced by another one. */
function named(name: string, source: string, { cwd, env }: Search): Interpreter {
  const onPath = name.includes("/") ? undefined : which(name, env);
  if (onPath) return { path: onPath, source };
  const given = resolve(cwd, name);
  const path = [given, interpreterIn(given)].find(isExecutable);
  if (path) return { path, source };
  const tried = name.includes("/") ? [] : [`${source}: ${name} is not on PATH (${env.PATH ?? ""})`];
  throw notFound(
    [...tried, `${source}: ${given} ${fault(given)}`],
    `Point ${source} at Python 3.11 or later, or leave it out and run \`npx tensorspan setup\`.`,
  );
}

/** Anyone can put a `.venv` in a folder such as /tmp, and it would run as us. */
function isTrustedEnvironment(venv: string): boolean {
  if (!existsSync(join(venv, "bin"))) return false;
  const anyoneMayWrite = (statSync(dirname(venv)).mode & constants.S_IWOTH) !== 0;
  return !anyoneMayWrite || lstatSync(venv).uid === process.getuid?.();
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function fault(path: string): string {
  if (!existsSync(path)) return "does not exist";
  return statSync(path).isDirectory() ? "is a folder without bin/python" : "is not executable";
}

function notFound(tried: string[], advice: string): TensorspanError {
  const list = tried.map((line) => `  ${line}\n`).join("");
  return new TensorspanError("ERR_PYTHON_NOT_FOUND", `Cannot find Python. Tried:\n${list}${advice}`);
}
