import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { Tensor } from "../tensor/index.js";
import { dtypeInfo, idOf } from "../tensor/internal.js";

/** A copy of this size would get fresh pages, which take several times as long to touch as to fill. */
const VIEWED_BYTES = 4 << 20;

function view(bytes: Tensor): Buffer | undefined {
  try {
    return Buffer.from(bytes.data.buffer);
  } catch (error) {
    // Electron has no buffers over native memory.
    if (error instanceof TensorspanError && error.code === "ERR_UNSUPPORTED") return undefined;
    throw error;
  }
}

function copy(bytes: Tensor): Buffer {
  const buffer = Buffer.allocUnsafeSlow(bytes.size);
  addon.tensorToArray(idOf(bytes), dtypeInfo("uint8").index, buffer);
  return buffer;
}

/** Takes over the tensor in which a large binary has arrived. Nothing else refers to its memory. */
export function toBuffer(bytes: Tensor | undefined): Buffer | undefined {
  if (!bytes) return undefined;
  const buffer = (bytes.size >= VIEWED_BYTES && view(bytes)) || copy(bytes);
  bytes.dispose();
  return buffer;
}
