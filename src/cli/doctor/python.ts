import { packageOf } from "../../bridge/exceptions.js";
import { findInterpreter, FROM_PATH, type Interpreter } from "../../environment/discover.js";
import { refuseFreeThreaded } from "../../environment/free-threaded.js";
import { installCommand } from "../../environment/install-command.js";
import { pythonPackageDir } from "../../environment/paths.js";
import { workerRequirements } from "../../environment/requirements.js";
import { messageOf } from "../../errors.js";
import { isRecent, OLDEST_MINOR } from "../../setup/python.js";
import { type Check, problemFrom, SETUP } from "./check.js";
import { type Outcome, probe } from "./probe.js";

const REQUIRED_MODULES = ["zmq", "msgspec", "numpy", "ml_dtypes"];
const OPTIONAL_MODULES = ["torch", "jax", "scipy"];

// Any Python can run this one.
const VERSION = `
import platform, sys
print('version ' + platform.python_version())
print('abiflags ' + getattr(sys, 'abiflags', ''))`;

// These two see the modules that a worker starts with: our package, and not the current folder.
const FIND = `
import json, sys
from importlib import metadata, util
def version(package):
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "unknown"
print(json.dumps({package: util.find_spec(module) and version(package) for module, package in json.loads(sys.argv[1])}))`;

const IMPORT = `
import importlib, sys
sys.path.insert(0, sys.argv[1])
try:
    importlib.import_module(sys.argv[2])
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}")`;

/** By package. Null for one that is not installed. */
type Versions = Record<string, string | null>;

function tryImport({ path }: Interpreter, module: string): Promise<Outcome> {
  return probe([path, "-P", "-c", IMPORT, pythonPackageDir, module]);
}

/** The interpreter that `spawn()` would choose here, if it is usable. */
export async function checkInterpreter(): Promise<[Check, Interpreter?]> {
  const id = "interpreter";
  let found: Interpreter;
  try {
    found = findInterpreter({ cwd: process.cwd(), env: process.env });
  } catch (error) {
    return [problemFrom(id, messageOf(error), SETUP)];
  }
  const answer = await probe([found.path, "-c", VERSION]);
  const version = (answer.ok && /^version (\d\S*)$/m.exec(answer.output)?.[1]) || null;
  const details = { ...found, version };
  const which = `${found.path} (from ${found.source})`;
  if (version && answer.ok && /^abiflags \w*t/m.test(answer.output)) {
    return [{ ...problemFrom(id, refuseFreeThreaded(found, version).message, SETUP), details }];
  }
  if (version && isRecent({ version: version.split(".", 2).join(".") })) {
    return [{ id, status: "ok", message: `Python ${version} at ${which}.`, details }, found];
  }
  const wanted = `Python 3.${OLDEST_MINOR} or later`;
  const message = version
    ? `${which} is Python ${version}, and ${wanted} is needed.`
    : `${which} does not run as Python${answer.ok ? "." : `: ${answer.reason}`}`;
  const fix =
    found.source === FROM_PATH
      ? `Install ${wanted}, then run: npx tensorspan setup`
      : `Set TENSORSPAN_PYTHON to ${wanted}.`;
  return [{ id, status: "problem", message, fix, details }];
}

function isOlder(version: string, least: string): boolean {
  return /^\d/.test(version) && version.localeCompare(least, "en", { numeric: true }) < 0;
}

function list(versions: Versions): string {
  return Object.entries(versions)
    .map(([name, version]) => `${name} ${version ?? "not installed"}`)
    .join(", ");
}

async function checkRequired(interpreter: Interpreter, versions: Versions): Promise<Check> {
  const faults = await Promise.all(
    REQUIRED_MODULES.map(async (module) => {
      const name = packageOf(module);
      const requirement = workerRequirements.find((each) => each.startsWith(`${name}>=`))!;
      const [version, least] = [versions[name], requirement.split(">=")[1]!];
      if (!version) return [{ requirement, text: "" }];
      if (isOlder(version, least)) return [{ requirement, text: `\n${name} must be ${least} or later.` }];
      const imported = await tryImport(interpreter, module);
      return imported.ok
        ? []
        : [{ requirement, isBroken: true, text: `\n${name} does not import: ${imported.reason}` }];
    }),
  ).then((each) => each.flat());
  const check = {
    id: "packages",
    message: list(versions) + faults.map(({ text }) => text).join(""),
    details: versions,
  };
  if (faults.length === 0) return { ...check, status: "ok" };
  const command = installCommand(
    interpreter,
    faults.map(({ requirement }) => requirement),
  );
  // pip and uv both leave alone what they believe to be installed.
  const force = faults.some((fault) => "isBroken" in fault) && command.includes("pip install");
  return { ...check, status: "problem", fix: `Run: ${command}${force ? " --force-reinstall" : ""}` };
}

/** The required packages are imported. The optional ones are only found, since importing them takes seconds. */
export async function checkPackages(interpreter: Interpreter): Promise<[required: Check, optional?: Check]> {
  const pairs = [...REQUIRED_MODULES, ...OPTIONAL_MODULES].map((module) => [module, packageOf(module)]);
  const answer = await probe([interpreter.path, "-P", "-c", FIND, JSON.stringify(pairs)]);
  const line = answer.ok ? /^\{"pyzmq".*\}$/m.exec(answer.output)?.[0] : undefined;
  if (line === undefined) {
    const message = `Cannot list the packages: ${answer.ok ? "Python gave no answer" : answer.reason}`;
    const fix = "Make the environment again, or set TENSORSPAN_PYTHON to another.";
    return [{ id: "packages", status: "problem", message, fix }];
  }
  const all: Versions = JSON.parse(line);
  const pick = (modules: string[]): Versions =>
    Object.fromEntries(modules.map(packageOf).map((name) => [name, all[name] ?? null]));
  const details = pick(OPTIONAL_MODULES);
  const status = Object.values(details).some(Boolean) ? "ok" : "absent";
  return [
    await checkRequired(interpreter, pick(REQUIRED_MODULES)),
    { id: "optional", status, message: list(details), details },
  ];
}

export async function checkExtension(interpreter: Interpreter): Promise<Check> {
  const id = "extension";
  const imported = await tryImport(interpreter, "tensorspan._native");
  if (imported.ok) return { id, status: "ok", message: "Loads in that Python." };
  return { id, status: "problem", message: `The Python extension does not load: ${imported.reason}`, fix: SETUP };
}
