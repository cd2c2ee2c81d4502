import { invalidArgument } from "../arguments.js";

/** The types that `quantize` makes. */
export type QuantizeType = `q${4 | 5 | 8}_${0 | 1}` | `q${2 | 3 | 4 | 5 | 6 | 8}_k` | "f16" | "f32";

/** Those, and the others that a file may hold. ggml keeps adding to them. */
export type QuantizedDType = QuantizeType | "iq4_nl" | "iq4_xs" | "mxfp4" | "tq1_0" | "tq2_0" | (string & {});

/** This is the layout of a `QuantizedTensor`. */
export const QUANTIZED = "quantized";

export function checkBlockType(name: string, type: unknown): string {
  if (typeof type !== "string") throw invalidArgument(name, 'the name of a type, such as "q4_k"', type);
  return type;
}
