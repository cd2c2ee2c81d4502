// The other bridges between Node and Python, each loaded as its manual says. The types describe only what is used.
import { basename, dirname } from "node:path";
import type { Readable, Writable } from "node:stream";
import { requirePeer } from "./peer.js";

export interface NodeCallsPython {
  importSync(file: string): object;
  createSync(module: object, name: string, ...args: unknown[]): object;
  call<Result>(owner: object, name: string, ...args: unknown[]): Promise<Result>;
  callSync<Result>(owner: object, name: string, ...args: unknown[]): Result;
}

export function loadNodeCallsPython(): NodeCallsPython {
  return requirePeer("node-calls-python").interpreter;
}

export interface PyObject {
  get(name: string): PyObject;
  call(...args: unknown[]): PyObject;
  callAsync(...args: unknown[]): Promise<PyObject>;
  toJS<Value>(): Value;
}

interface Pymport {
  pymport: (module: string) => PyObject;
  PyObject: { memoryview(bytes: Buffer): PyObject };
}

export function importWithPymport(file: string): { module: PyObject; PyObject: Pymport["PyObject"] } {
  const { pymport, PyObject }: Pymport = requirePeer("pymport");
  pymport("sys").get("path").get("append").call(dirname(file));
  return { module: pymport(basename(file, ".py")), PyObject };
}

interface Pythonia {
  <Module>(file: string): Promise<Module>;
  setFastMode(on: boolean): void;
  exit(): void;
}

export function startPythonia(interpreter: string): Pythonia {
  process.env.PYTHON_BIN = interpreter;
  const python: Pythonia = requirePeer("pythonia").python;
  python.setFastMode(true);
  return python;
}

interface PythonShell {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  send(message: unknown): void;
  on<Message>(event: "message" | "close", listener: (message: Message) => void): void;
}

export function startPythonShell(python: string, script: string, mode: "binary" | "json", args: string[]): PythonShell {
  const shell: PythonShell = new (requirePeer("python-shell").PythonShell)(script, { mode, pythonPath: python, args });
  shell.stderr.pipe(process.stderr);
  return shell;
}
