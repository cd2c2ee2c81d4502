import { loadNodeCallsPython } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { type Client, plainTrial, type PlainWorkload } from "../plain-jobs.js";
import { pythonFile } from "../workload.js";

export default function open(workload: PlainWorkload): Promise<Trial> {
  const interpreter = loadNodeCallsPython();
  const module = interpreter.importSync(pythonFile("plain_values.py"));
  const call = (name: string, args: unknown[]): unknown =>
    workload.sync ? interpreter.callSync(module, name, ...args) : interpreter.call(module, name, ...args);
  const client: Client = {
    functions:
      (name) =>
      (...args) =>
        call(name, args),
    withKeywords: (name) => (keywords) => call(name, [{ ...keywords, __kwargs: true }]),
  };
  return plainTrial(client, workload);
}
