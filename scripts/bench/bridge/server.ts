import { type Server, startScript } from "../harness/script.js";
import { pythonFile, serverArguments, type Workload } from "./workload.js";

/** Starts a script of python/. */
export function startServer(file: string, workload: Workload, ...args: string[]): Server {
  return startScript(workload.python, pythonFile(file), [...serverArguments(workload), ...args]);
}
