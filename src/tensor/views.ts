import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { DeviceIndex } from "../native/devices.js";
import type { TensorId } from "../native/ids.js";
import { checkInteger, checkShape, contiguousStrides, type Dims, formatDims, isContiguous, sizeOf } from "./shape.js";

// This file has the arithmetic of views. The core checks every result against the memory behind it.

/** A geometry says where a tensor's elements lie, counted from its first one. */
export interface Geometry {
  readonly shape: Dims;
  readonly strides: Dims;
}

export interface View extends Geometry {
  /** The offset counts elements from the base's first one to the view's. */
  readonly offset: number;
}

/** How `slice` cuts one dim: an index, `[start, end, step]` with any part left out, or `null` for all of it. */
export type SliceRange =
  | number
  | null
  | readonly [start?: number | null | undefined, end?: number | null | undefined, step?: number | null | undefined];

function refuse(operation: string, base: Geometry, reason: string): TensorspanError {
  return new TensorspanError("ERR_SHAPE", `${operation}: ${reason}. The shape is ${formatDims(base.shape)}.`);
}

function resolveDim(operation: string, base: Geometry, dim: unknown, count = base.shape.length): number {
  const index = checkInteger(`the dim for ${operation}`, dim);
  if (index < -count || index >= count) throw refuse(operation, base, `dim ${index} is out of range`);
  return index < 0 ? index + count : index;
}

function resolveIndex(operation: string, base: Geometry, dim: number, value: unknown): number {
  const index = checkInteger(`the index for ${operation}`, value);
  const length = base.shape[dim]!;
  if (index < -length || index >= length) {
    throw refuse(operation, base, `index ${index} is out of range for dim ${dim}`);
  }
  return index < 0 ? index + length : index;
}

function pick(base: Geometry, dims: Dims, offset = 0): View {
  return { shape: dims.map((dim) => base.shape[dim]!), strides: dims.map((dim) => base.strides[dim]!), offset };
}

function allDims(base: Geometry): number[] {
  return base.shape.map((_, dim) => dim);
}

/** Finds strides that give the same elements in the same order under `shape`, if there are any. */
function restride(base: Geometry, shape: Dims): View | undefined {
  const strides = contiguousStrides(shape);
  if (isContiguous(base.shape, base.strides)) return { shape, strides, offset: 0 };

  // Dims that step evenly through memory form a run. A new dim may split or join dims within a run, never across two.
  let next = base.shape.length - 1;
  let left = 1;
  let step = 1;
  for (let dim = shape.length - 1; dim >= 0; dim--) {
    const length = shape[dim]!;
    while (left % length !== 0) {
      while (base.shape[next] === 1) next--;
      if (left === 1) step = base.strides[next]!;
      else if (base.strides[next] !== step * left) return undefined;
      left *= base.shape[next--]!;
    }
    strides[dim] = step;
    step *= length;
    left /= length;
  }
  return { shape, strides, offset: 0 };
}

/** Makes a view of tensor `id` with another shape, or a contiguous copy where no strides can express that. */
export function reshape(id: TensorId, base: Geometry, shape: Dims, device: DeviceIndex): TensorId {
  const view = restride(base, shape);
  if (view) return addon.tensorView(id, view.shape, view.strides, view.offset);
  const copy = addon.tensorCopy(id, device);
  try {
    return addon.tensorView(copy, shape, contiguousStrides(shape), 0);
  } finally {
    addon.tensorRelease(copy);
  }
}

export function flattenedShape(base: Geometry, startDim: unknown, endDim: unknown): number[] {
  const count = Math.max(base.shape.length, 1);
  const start = resolveDim("flatten", base, startDim, count);
  const end = resolveDim("flatten", base, endDim, count) + 1;
  if (start >= end) throw refuse("flatten", base, `dim ${start} comes after dim ${end - 1}`);
  return base.shape.toSpliced(start, end - start, sizeOf(base.shape.slice(start, end)));
}

export function broadcastTo(base: Geometry, target: unknown): View {
  const shape = checkShape(target);
  const added = shape.length - base.shape.length;
  if (added < 0 || base.shape.some((length, dim) => length !== 1 && length !== shape[dim + added])) {
    throw refuse("broadcastTo", base, `it cannot be stretched to ${formatDims(shape)}`);
  }
  const strides = shape.map((length, dim) => (base.shape[dim - added] === length ? base.strides[dim - added]! : 0));
  return { shape, strides, offset: 0 };
}

export function squeeze(base: Geometry, dim: unknown): View {
  const only = dim === undefined ? undefined : resolveDim("squeeze", base, dim);
  if (only !== undefined && base.shape[only] !== 1) throw refuse("squeeze", base, `dim ${only} is not of length 1`);
  const kept = allDims(base).filter((each) => (only === undefined ? base.shape[each] !== 1 : each !== only));
  return pick(base, kept);
}

export function unsqueeze(base: Geometry, dim: unknown): View {
  const at = resolveDim("unsqueeze", base, dim, base.shape.length + 1);
  const stride = at < base.shape.length ? base.strides[at]! * Math.max(base.shape[at]!, 1) : 1;
  return { shape: base.shape.toSpliced(at, 0, 1), strides: base.strides.toSpliced(at, 0, stride), offset: 0 };
}

export function get(base: Geometry, indices: readonly unknown[]): View {
  if (indices.length > base.shape.length) throw refuse("get", base, `there are more indices than dims`);
  let offset = 0;
  for (const [dim, index] of indices.entries()) offset += resolveIndex("get", base, dim, index) * base.strides[dim]!;
  return { shape: base.shape.slice(indices.length), strides: base.strides.slice(indices.length), offset };
}

export function narrow(base: Geometry, dim: unknown, start: unknown, length: unknown): View {
  const at = resolveDim("narrow", base, dim);
  const given = checkInteger("the start for narrow", start);
  const count = checkInteger("the length for narrow", length);
  const first = given < 0 ? given + base.shape[at]! : given;
  if (first < 0 || count < 0 || first + count > base.shape[at]!) {
    throw refuse("narrow", base, `${count} elements from index ${given} do not fit in dim ${at}`);
  }
  return { shape: base.shape.with(at, count), strides: base.strides, offset: first * base.strides[at]! };
}

/** A range follows Python's rules: negative bounds count from the end, and bounds past either end are clamped. */
function resolveRange(range: unknown, length: number): { start: number; count: number; step: number } {
  if (!Array.isArray(range) || range.length > 3) {
    throw invalidArgument("each range for slice", "an index, [start, end, step] or null", range);
  }
  const step = checkInteger("the step for slice", range[2] ?? 1);
  if (step === 0) throw invalidArgument("the step for slice", "non-zero", step);
  const [low, high] = step > 0 ? [0, length] : [-1, length - 1];
  const bound = (name: string, value: unknown, fallback: number): number => {
    if (value === undefined || value === null) return fallback;
    const index = checkInteger(`the ${name} for slice`, value);
    return Math.min(Math.max(index < 0 ? index + length : index, low), high);
  };
  const start = bound("start", range[0], step > 0 ? low : high);
  const end = bound("end", range[1], step > 0 ? high : low);
  return { start, count: Math.max(Math.ceil((end - start) / step), 0), step };
}

export function slice(base: Geometry, ranges: readonly unknown[]): View {
  if (ranges.length > base.shape.length) throw refuse("slice", base, `there are more ranges than dims`);
  const shape: number[] = [];
  const strides: number[] = [];
  let offset = 0;
  for (const [dim, stride] of base.strides.entries()) {
    const range = ranges[dim] ?? [];
    if (typeof range === "number") {
      offset += resolveIndex("slice", base, dim, range) * stride;
      continue;
    }
    const { start, count, step } = resolveRange(range, base.shape[dim]!);
    shape.push(count);
    strides.push(count > 1 ? stride * step : stride);
    offset += start * stride;
  }
  return { shape, strides, offset };
}

export function transpose(operation: string, base: Geometry, dim0: unknown, dim1: unknown): View {
  const a = resolveDim(operation, base, dim0);
  const b = resolveDim(operation, base, dim1);
  return pick(base, allDims(base).with(a, b).with(b, a));
}

export function permute(base: Geometry, dims: unknown): View {
  if (!Array.isArray(dims)) throw invalidArgument("the dims for permute", "an array of integers", dims);
  const rank = base.shape.length;
  if (dims.length !== rank) throw refuse("permute", base, `it needs ${rank} dims, but got ${dims.length}`);
  const order = base.shape.map((_, i) => resolveDim("permute", base, dims[i]));
  if (new Set(order).size !== rank) throw refuse("permute", base, `${formatDims(order)} repeats a dim`);
  return pick(base, order);
}
