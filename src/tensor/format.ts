import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { type DType, dtypeInfo, type DTypeInfo } from "./dtype.js";
import { type Element, readElements } from "./read.js";
import { type Dims, sizeOf } from "./shape.js";
import type { Geometry } from "./views.js";

/** A tensor with more elements than this shows only the ends of each dim. */
const MAX_SHOWN = 200;
const EDGE = 3;
const LINE_WIDTH = 100;
const GAP = "...";

/** Gives how many positions of each dim to show. Outer dims give way first, so that no rank can make the text long. */
function shownLengths(shape: Dims): number[] {
  if (sizeOf(shape) <= MAX_SHOWN) return [...shape];
  const shown = shape.map((length) => Math.min(length, 2 * EDGE));
  for (const limit of [2, 1]) {
    for (let dim = 0; dim < shown.length && sizeOf(shown) > 2 * MAX_SHOWN; dim++) {
      shown[dim] = Math.min(shown[dim]!, limit);
    }
  }
  return shown;
}

/**
 * Gives the shown elements in row-major order. Nothing else is read, so the cost does not depend on the tensor's size.
 */
function readShown(id: TensorId, type: DTypeInfo, { shape, strides }: Geometry, shown: Dims): Element[] {
  // A shortened dim becomes two: which end, and the position within that end.
  const loops = shown.flatMap((count, dim): [number, number][] => {
    const stride = strides[dim]!;
    if (count === shape[dim] || count === 1) return [[count, stride]];
    return [
      [2, (shape[dim]! - count / 2) * stride],
      [count / 2, stride],
    ];
  });
  const moving = loops.filter(([count]) => count > 1);
  const viewShape = moving.map(([count]) => count);
  const viewStrides = moving.map(([, stride]) => stride);
  const view = addon.tensorView(id, viewShape, viewStrides, 0);
  try {
    const at = readElements(view, type, sizeOf(shown));
    return Array.from({ length: sizeOf(shown) }, (_, index) => at(index));
  } finally {
    addon.tensorRelease(view);
  }
}

function formatFloat(value: number): string {
  if (Object.is(value, -0)) return "-0";
  if (!Number.isFinite(value) || (Number.isInteger(value) && Math.abs(value) < 1e9)) return String(value);
  const rounded = Number(value.toPrecision(5));
  return Math.abs(rounded) >= 1e5 || Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

function formatElement(value: Element, type: DTypeInfo): string {
  if (typeof value === "object") {
    const imaginary = formatFloat(value.im);
    return `${formatFloat(value.re)}${imaginary.startsWith("-") ? "" : "+"}${imaginary}i`;
  }
  return type.kind === "float" ? formatFloat(Number(value)) : String(value);
}

/** Gives the values, to follow a tensor's heading: on the same line where they fit in one, and otherwise below it. */
export function formatTensor(tensor: Geometry & { readonly dtype: DType }, id: TensorId): string {
  const { shape } = tensor;
  if (sizeOf(shape) === 0) return " []";
  const type = dtypeInfo(tensor.dtype);
  const shown = shownLengths(shape);
  const cells = readShown(id, type, tensor, shown).map((value) => formatElement(value, type));
  const width = Math.max(...cells.map((cell) => cell.length));
  const perLine = Math.max(Math.floor((LINE_WIDTH - shape.length) / (width + 2)), 2 * EDGE + 1);
  const isOneLine = shape.length <= 1 && cells.length < perLine;

  let next = 0;
  const render = (dim: number): string => {
    if (dim === shape.length) return cells[next++]!.padStart(isOneLine ? 0 : width);
    const parts = Array.from({ length: shown[dim]! }, () => render(dim + 1));
    if (parts.length < shape[dim]!) parts.splice(Math.ceil(parts.length / 2), 0, GAP);
    const below = shape.length - 1 - dim;
    const newLine = `,${below > 1 ? "\n\n" : "\n"}${" ".repeat(dim + 1)}`;
    const separator = (i: number): string => (below > 0 || i % perLine === 0 ? newLine : ", ");
    return `[${parts.map((part, i) => (i === 0 ? part : separator(i) + part)).join("")}]`;
  };
  return (isOneLine ? " " : "\n") + render(0);
}
