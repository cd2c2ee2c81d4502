import { TensorspanError } from "../errors.js";
import { Tensor } from "../tensor/index.js";
import { assemble, checkDescription, type Composite, type Description, isAttributes } from "../tensor/internal.js";
import { narrow } from "./decode-leaves.js";
import { BadValue, malformed } from "./path.js";

function isDim(dim: unknown): dim is number {
  return Number.isSafeInteger(dim) && Number(dim) >= 0;
}

/** Decodes a sparse, quantized or raw tensor. */
export function decodeComposite(wire: unknown[], decodeChild: (wire: unknown) => unknown): Composite<Tensor> {
  const [, layout, dtype, dims] = wire;
  const shape = Array.isArray(dims) ? dims.map((dim: unknown) => (typeof dim === "bigint" ? narrow(dim) : dim)) : null;
  if (typeof layout !== "string" || typeof dtype !== "string" || !shape?.every(isDim) || wire.length % 3 !== 2) {
    throw malformed("a sparse or raw tensor with these fields");
  }
  const attributes = decodeChild(wire[4]);
  if (attributes !== null && !isAttributes(attributes)) throw malformed("attributes that are no dict");
  const parts: Description["parts"] = [];
  for (let i = 5; i < wire.length; i += 3) {
    const [role, type, tensor] = [wire[i], wire[i + 1], decodeChild(wire[i + 2])];
    if (typeof role !== "string" || typeof type !== "string" || !(tensor instanceof Tensor)) {
      throw malformed("a part with these fields");
    }
    parts.push({ role, type, tensor });
  }
  const description = { layout, dtype, shape, attributes, parts };
  try {
    checkDescription(description);
  } catch (error) {
    throw error instanceof TensorspanError ? new BadValue(error.message, error.code) : error;
  }
  return assemble(description);
}
