// An item that is a tensor or a typed array.
import { types } from "node:util";
import { addon } from "../../native/addon.js";
import type { DeviceIndex } from "../../native/devices.js";
import type { TensorId } from "../../native/ids.js";
import { HOST, parseDevice, place } from "../../tensor/device.js";
import { dtypeOfArray } from "../../tensor/dtype.js";
import { fromData } from "../../tensor/from-data.js";
import { Tensor } from "../../tensor/index.js";
import { adopt, idOf, type TypedArray } from "../../tensor/internal.js";
import { contiguousStrides, type Dims } from "../../tensor/shape.js";

/** A `Buffer` is Python's `bytes`, and no tensor. */
export function isTensorLike(value: unknown): value is Tensor | TypedArray {
  if (typeof value !== "object") return false;
  return value instanceof Tensor || (ArrayBuffer.isView(value) && !Buffer.isBuffer(value) && types.isTypedArray(value));
}

/**
 * A copy in shared memory, which the caller can no longer change. It has only an id, since a `Tensor` would cost more than
 * the copy, so nothing but `dispose` frees it.
 */
export class CapturedTensor {
  /** Equal for items that can be stacked. */
  readonly kind: string;
  readonly #id: TensorId;
  readonly #shape: Dims;
  readonly #device: DeviceIndex;

  constructor(source: Tensor | TypedArray) {
    if (source instanceof Tensor) {
      this.#shape = source.shape;
      this.#device = parseDevice(source.device);
      this.kind = kindOf(source.dtype, this.#shape, this.#device);
      // Tensors are stacked on the host, since the core has no kernels for a GPU.
      this.#id = addon.tensorCopy(idOf(source), HOST);
    } else {
      this.#shape = [source.length];
      this.#device = HOST;
      this.kind = kindOf(dtypeOfArray(source).name, this.#shape, HOST);
      this.#id = fromData(source, undefined, undefined, HOST);
    }
  }

  /** The items must be of one kind. `mayRunAgain` keeps Python's writes to the result from reaching them. */
  static stack(items: readonly CapturedTensor[], mayRunAgain: boolean): Tensor {
    const first = items[0]!;
    if (items.length > 1 || mayRunAgain) {
      const ids = items.map((item) => item.#id);
      return adopt(place(addon.tensorJoin(ids, 0, true), first.#device));
    }
    const shape = [1, ...first.#shape];
    return adopt(place(addon.tensorView(first.#id, shape, contiguousStrides(shape), 0), first.#device));
  }

  /** Gives the item as it was passed, for a list. */
  toTensor(mayRunAgain: boolean): Tensor {
    const isCopy = mayRunAgain || this.#device !== HOST;
    return adopt(isCopy ? addon.tensorCopy(this.#id, this.#device) : addon.tensorRetain(this.#id));
  }

  dispose(): void {
    addon.tensorRelease(this.#id);
  }
}

let latest = { dtype: "", shape: [] as Dims, device: HOST, kind: "" };

/** Most items are like the one before, and a new text would have to be joined and hashed for each. */
function kindOf(dtype: string, shape: Dims, device: DeviceIndex): string {
  const isSame =
    dtype === latest.dtype &&
    device === latest.device &&
    shape.length === latest.shape.length &&
    shape.every((dim, at) => dim === latest.shape[at]);
  if (!isSame) latest = { dtype, shape, device, kind: `${dtype}[${shape.join()}] on ${device}` };
  return latest.kind;
}
