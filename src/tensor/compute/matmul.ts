import { invalidArgument } from "../../arguments.js";
import type { Abortable } from "../../job.js";
import { addon } from "../../native/addon.js";
import type { TensorId } from "../../native/ids.js";
import type { DType } from "../dtype.js";
import { adoptInScope, idOf, Tensor } from "../tensor.js";
import { computeAsync } from "./async.js";

function operandId(other: unknown): TensorId {
  if (other instanceof Tensor) return idOf(other);
  throw invalidArgument("the operand of matmul", "a Tensor", other);
}

export function matmul<D extends DType>(a: Tensor<D>, b: Tensor<D>): Tensor<D> {
  return adoptInScope(addon.tensorMatmul(idOf(a), operandId(b)));
}

export function matmulAsync<D extends DType>(a: Tensor<D>, b: Tensor<D>, options: Abortable): Promise<Tensor<D>> {
  return computeAsync(() => addon.tensorMatmulJob(idOf(a), operandId(b)), options);
}
