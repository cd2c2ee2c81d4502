import { checkOptions } from "../../arguments.js";
import { type Abortable, runJob } from "../../job.js";
import type { TensorId } from "../../native/ids.js";
import type { JobId } from "../../native/jobs.js";
import { currentScope } from "../scope.js";

/** Runs a job that makes a tensor, which joins the scope that is current now. */
export async function computeAsync<T extends Disposable>(
  start: () => JobId<TensorId>,
  options: Abortable,
  adopt: (id: TensorId) => T,
): Promise<T> {
  checkOptions("options", options, ["signal"]);
  const scope = currentScope();
  return runJob(start, options, (id) => {
    const result = adopt(id);
    scope?.track(result);
    return result;
  });
}
