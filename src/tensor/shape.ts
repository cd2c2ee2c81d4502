import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";

export type Dims = readonly number[];

/** This is the core's limit, which is NumPy's. */
export const MAX_RANK = 64;

export function formatDims(dims: Dims): string {
  return `[${dims.join(", ")}]`;
}

export function sizeOf(shape: Dims): number {
  let size = 1;
  for (const dim of shape) {
    if (dim === 0) return 0;
    size *= dim;
  }
  return size;
}

export function checkInteger(name: string, value: unknown): number {
  if (typeof value !== "number" || !Number.isSafeInteger(value)) throw invalidArgument(name, "an integer", value);
  // Turns -0 into 0.
  return value + 0;
}

/** Gives a checked copy, which the caller's getters can no longer change. */
export function checkShape(shape: unknown, lowest: 0 | -1 = 0): number[] {
  if (!Array.isArray(shape)) throw invalidArgument("shape", "an array of integers", shape, "ERR_SHAPE");
  const rank = shape.length;
  if (rank > MAX_RANK) throw new TensorspanError("ERR_SHAPE", `A tensor has at most ${MAX_RANK} dims; got ${rank}.`);
  const dims: number[] = [];
  for (let i = 0; i < rank; i++) {
    const dim: unknown = shape[i];
    if (typeof dim !== "number" || !Number.isSafeInteger(dim) || dim < lowest) {
      throw invalidArgument(`shape[${i}]`, `a non-negative integer${lowest < 0 ? " or -1" : ""}`, dim, "ERR_SHAPE");
    }
    dims.push(dim + 0);
  }
  return dims;
}

/**
 * Gives a checked shape of `size` elements, with its one -1, if any, worked out. `source` names them for the message.
 */
export function fitShape(shape: unknown, size: number, source: () => string): number[] {
  const dims = checkShape(shape, -1);
  const refuse = (reason: string): TensorspanError =>
    new TensorspanError("ERR_SHAPE", `Cannot give ${source()} the shape ${formatDims(dims)}: ${reason}.`);
  const free = dims.indexOf(-1);
  if (free < 0) {
    if (sizeOf(dims) !== size) throw refuse(`that holds ${sizeOf(dims)} elements, not ${size}`);
    return dims;
  }
  if (dims.lastIndexOf(-1) !== free) throw refuse("only one dim may be -1");
  const rest = Math.abs(sizeOf(dims));
  if (rest === 0) throw refuse("beside a 0, the -1 could be anything");
  if (size % rest !== 0) throw refuse(`${size} elements do not divide by ${rest}`);
  dims[free] = size / rest;
  return dims;
}

export function contiguousStrides(shape: Dims): number[] {
  const strides = [...shape];
  for (let i = shape.length - 1, step = 1; i >= 0; i--) {
    strides[i] = step;
    step *= Math.max(shape[i]!, 1);
  }
  return strides;
}

export function isContiguous(shape: Dims, strides: Dims): boolean {
  for (let i = shape.length - 1, step = 1; i >= 0; i--) {
    if (shape[i] !== 1 && strides[i] !== step) return shape.includes(0);
    step *= shape[i]!;
  }
  return true;
}
