import { startPythonia } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { type Client, plainTrial, type PlainWorkload } from "../plain-jobs.js";
import { pythonFile } from "../workload.js";

type Module = Record<string, (...args: unknown[]) => Promise<unknown>>;

export default async function open(workload: PlainWorkload): Promise<Trial> {
  const python = startPythonia(workload.python);
  const module = await python<Module>(pythonFile("plain_values.py"));
  async function call(name: string, args: unknown[]): Promise<unknown> {
    const result = await module[name]?.(...args);
    // A list or a dict stays in Python, behind a proxy of a function, until its value is asked for.
    return typeof result === "function" ? result.valueOf() : result;
  }
  const client: Client = {
    functions:
      (name) =>
      (...args) =>
        call(name, args),
    withKeywords: (name) => (keywords) => call(`${name}$`, [keywords]),
    close: () => python.exit(),
  };
  return plainTrial(client, workload);
}
