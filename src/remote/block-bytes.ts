import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { dtypeInfo } from "../tensor/dtype.js";
import { countCopy } from "../tensor/stats.js";

/** Returns a buffer over the view's memory. On a runtime that forbids external buffers, it is a counted copy. */
function bytesOf(view: TensorId, length: number): Buffer<ArrayBuffer> {
  try {
    return Buffer.from(addon.bufferCreate(view));
  } catch (error) {
    if (!(error instanceof TensorspanError) || error.code !== "ERR_UNSUPPORTED") throw error;
  }
  const copy = Buffer.allocUnsafeSlow(length);
  addon.tensorToArray(view, dtypeInfo("uint8").index, copy);
  countCopy(length);
  return copy;
}

/** Some bytes of a block, which may itself be larger than any buffer. They keep the block's memory until disposed. */
export class BlockBytes implements Disposable {
  readonly bytes: Buffer<ArrayBuffer>;
  readonly #view: TensorId;

  constructor(block: TensorId, start: number, length: number) {
    this.#view = addon.tensorView(block, [length], [1], start);
    try {
      this.bytes = bytesOf(this.#view, length);
    } catch (error) {
      addon.tensorRelease(this.#view);
      throw error;
    }
  }

  [Symbol.dispose](): void {
    addon.bufferDetach(this.#view, this.bytes.buffer);
    addon.tensorRelease(this.#view);
  }
}
