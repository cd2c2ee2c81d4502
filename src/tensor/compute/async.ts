import { checkOptions } from "../../arguments.js";
import { type Abortable, runJob } from "../../job.js";
import type { TensorId } from "../../native/ids.js";
import type { JobId } from "../../native/jobs.js";
import type { DType } from "../dtype.js";
import { currentScope } from "../scope.js";
import { adopt, type Tensor } from "../tensor.js";

/** Runs a job that makes a tensor, which joins the scope that is current now. */
export async function computeAsync<D extends DType>(
  start: () => JobId<TensorId>,
  options: Abortable,
): Promise<Tensor<D>> {
  checkOptions("options", options, ["signal"]);
  const scope = currentScope();
  return runJob(start, options, (id) => {
    const result = adopt<D>(id);
    scope?.track(result);
    return result;
  });
}
