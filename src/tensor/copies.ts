// Contiguous, counted copies on the original's device, for the package's own use. They are in no scope and have no origin.
import { addon } from "../native/addon.js";
import { parseDevice } from "./device.js";
import { adopt, idOf, type Tensor } from "./tensor.js";

export function copyOf(tensor: Tensor): Tensor {
  return adopt(addon.tensorCopy(idOf(tensor), parseDevice(tensor.device)));
}

/** Copies what `tensor.get(index)` would view. `index` must be in range. */
export function copyRow(tensor: Tensor, index: number): Tensor {
  const { shape, strides } = tensor;
  const view = addon.tensorView(idOf(tensor), shape.slice(1), strides.slice(1), index * strides[0]!);
  try {
    return adopt(addon.tensorCopy(view, parseDevice(tensor.device)));
  } finally {
    addon.tensorRelease(view);
  }
}
