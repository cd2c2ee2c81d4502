// `npm test -- PATH... [-t NAME] [OPTIONS]`: each path goes to the runner of its language.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { TensorspanError } from "../../src/errors.js";
import type { Command } from "../../src/setup/command.js";
import { build } from "../build.js";
import { runAll } from "../commands.js";
import { ctest, pytest, vitest } from "./runners.js";

interface Choice {
  /** The paths start at the repository's root. */
  paths: string[];
  /** The part of a test's name that `-t` gave. */
  name: string | undefined;
  /** The runner gets these options as they are. */
  options: string[];
}

export async function runChosenTests(args: string[]): Promise<void> {
  const { paths, name, options } = parse(args);
  const named = (flag: string): string[] => [...(name === undefined ? [] : [flag, name]), ...options];
  const native = paths.filter((path) => /^native(\/|$)/.test(path));
  const python = paths.filter((path) => /^python(\/|$)/.test(path));
  const others = paths.filter((path) => !native.includes(path) && !python.includes(path));
  const nativeNames = native.flatMap(nativeTestsIn).filter((test) => test.includes(name ?? ""));
  if (native.length > 0 && nativeNames.length === 0) {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `No test in ${native.join(", ")} matches.`);
  }

  const tools = await build(native.length > 0 ? undefined : ["test_fixtures"]);
  const commands: Command[] = [];
  for (const folder of new Set(paths.length === 0 ? [undefined] : others.map(configuredFolderOf))) {
    commands.push(vitest([...others.filter((path) => configuredFolderOf(path) === folder), ...named("-t")], folder));
  }
  if (python.length > 0) commands.push(pytest([...python, ...named("-k")]));
  if (native.length > 0) commands.push(ctest(tools.ctest, ["-R", nativeNames.join("|"), ...options]));
  await runAll(...commands);
}

function parse(args: string[]): Choice {
  const firstOption = args.findIndex((arg) => arg.startsWith("-"));
  const options = firstOption < 0 ? [] : args.slice(firstOption);
  const at = options.indexOf("-t");
  const name = at < 0 ? undefined : options.splice(at, 2)[1];
  return { paths: (firstOption < 0 ? args : args.slice(0, firstOption)).map(fromRoot), name, options };
}

/** npm starts a script in the root, and says where the developer was. A word that is no path is a filter for vitest. */
function fromRoot(path: string): string {
  const found = resolve(process.env.INIT_CWD ?? ".", path);
  return existsSync(found.replace(/:.*/, "")) ? relative(".", found) : path;
}

function configuredFolderOf(path: string): string | undefined {
  const folder = /^test\/(\w+)/.exec(path)?.[1];
  return folder && existsSync(`test/${folder}/vitest.config.ts`) ? folder : undefined;
}

/** Returns the names by which CTest knows the tests of a file or a folder. */
function nativeTestsIn(path: string): string[] {
  if (!existsSync(path)) throw new TensorspanError("ERR_INVALID_ARGUMENT", `${path} does not exist.`);
  if (statSync(path).isDirectory()) return readdirSync(path).flatMap((file) => nativeTestsIn(join(path, file)));
  const declarations = readFileSync(path, "utf8").matchAll(/^TEST(?:_[FP])?\((\w+),\s*(\w+)\)/gm);
  return path.endsWith("c_client.c") ? ["c_client"] : [...declarations].map(([, suite, test]) => `${suite}.${test}`);
}
