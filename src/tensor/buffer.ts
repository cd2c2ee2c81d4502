import { constants } from "node:buffer";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import type { DTypeInfo } from "./dtype.js";
import { formatDims, isContiguous, sizeOf } from "./shape.js";
import type { Geometry } from "./views.js";

/** Makes the buffer behind a tensor's `data`, or throws the reason why that tensor can have none. */
export function createBuffer(
  id: TensorId,
  type: DTypeInfo,
  { shape, strides }: Geometry,
  isReadOnly: boolean,
): ArrayBuffer {
  const refuse = (code: "ERR_SHAPE" | "ERR_UNSUPPORTED" | "ERR_TOO_LARGE", reason: string): TensorspanError =>
    new TensorspanError(code, `Cannot take the data of ${type.name}${formatDims(shape)}: ${reason}.`);
  if (isReadOnly) {
    throw refuse("ERR_UNSUPPORTED", "it is read-only, which a typed array cannot be. Use clone().data or toArray()");
  }
  if (!isContiguous(shape, strides)) {
    throw refuse("ERR_SHAPE", `its strides ${formatDims(strides)} are not contiguous. Use contiguous().data`);
  }
  const byteLength = sizeOf(shape) * type.itemSize;
  if (byteLength > constants.MAX_LENGTH) {
    const sizes = `it has ${byteLength} bytes, and this Node's buffers hold ${constants.MAX_LENGTH}`;
    throw refuse("ERR_TOO_LARGE", `${sizes}. Take it in parts, with narrow()`);
  }
  return addon.bufferCreate(id);
}
