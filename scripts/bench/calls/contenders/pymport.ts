import { importWithPymport } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { type Client, plainTrial, type PlainWorkload } from "../plain-jobs.js";
import { pythonFile } from "../workload.js";

export default function open(workload: PlainWorkload): Promise<Trial> {
  const { module } = importWithPymport(pythonFile("plain_values.py"));
  /** pymport takes an object that is the last argument for keywords. */
  function withKeywords(name: string): (...args: unknown[]) => unknown {
    const callable = module.get(name);
    if (workload.sync) return (...args) => callable.call(...args).toJS();
    return async (...args) => (await callable.callAsync(...args)).toJS();
  }
  const client: Client = {
    functions(name) {
      const call = withKeywords(name);
      return (...args) => call(...args, {});
    },
    withKeywords,
  };
  return plainTrial(client, workload);
}
