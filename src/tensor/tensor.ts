// `Tensor` and `QuantizedTensor` share this file because each has methods that give the other. Their methods hand the
// work to the addon, or to functions of lower files, which know a tensor only by its id.
import { inspect, type InspectOptions } from "node:util";
import { checkFlag, checkOptions, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { type Abortable, checkJobOptions } from "../job.js";
import { DISPLAY, type MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import type { DeviceIndex } from "../native/devices.js";
import { OperandKind, type OperandValue } from "../native/elementwise.js";
import type { TensorId } from "../native/ids.js";
import type { JobId } from "../native/jobs.js";
import type { Weights } from "../native/quantized.js";
import type { Float } from "../values/markers.js";
import { releaseOriginal } from "../values/origin.js";
import { checkBlockType, QUANTIZED, type QuantizedDType, type QuantizeType } from "./block-types.js";
import { createBuffer } from "./buffer.js";
import { Composite, type ItemDescription } from "./composite.js";
import { computeAsync } from "./compute/async.js";
import {
  binaryOperations,
  geluOperation,
  type GeluOptions,
  kindOfScalar,
  unaryOperations,
  valueOfScalar,
} from "./compute/elementwise.js";
import { type AllcloseOptions, areClose, areEqual, type Comparand } from "./compute/equality.js";
import type { FloatOf, Promoted, Quotient, RealOf } from "./compute/promotion.js";
import {
  type IndexList,
  type MeanDType,
  reduce,
  type ReducedDims,
  type ReduceOptions,
  selectByList,
  type SumDType,
  topk,
  type TopkOptions,
} from "./compute/reductions.js";
import { type Contents, readContents } from "./contents.js";
import { copyAsync, type Device, deviceName, HOST, parseDevice } from "./device.js";
import { displayComposite } from "./display.js";
import {
  type DataOf,
  type DType,
  dtypeInfo,
  type DTypeInfo,
  dtypeTable,
  type ElementOf,
  type Nested,
} from "./dtype.js";
import { formatTensor } from "./format.js";
import { fromData, type TensorData } from "./from-data.js";
import { computedFrom, graphOf } from "./graph.js";
import { releaseLeavingBuffer } from "./outliving-buffers.js";
import { type JsonElement, readNested, toJsonElement } from "./read.js";
import { currentScope, untrack } from "./scope.js";
import { checkInteger, checkShape, type Dims, fitShape, formatDims, isContiguous, sizeOf } from "./shape.js";
import type { Geometry, SliceRange, View } from "./views.js";
import * as views from "./views.js";

declare const capsuleBrand: unique symbol;
/** An opaque value that carries one DLPack tensor between native addons. It can be consumed once. */
export interface DLPackCapsule {
  readonly [capsuleBrand]: true;
}

/** A tensor, or a value that stands for one. `float(2)` is a whole number that counts as a float. */
export type Operand = Tensor | number | bigint | boolean | Float;

export type Description = ItemDescription<Tensor>;

const constructing = Symbol("constructing");
const scratch = addon.scratch;

/** This is a tensor's one own property, which is what deep comparisons look at. */
let contentsProperty: PropertyDescriptor;

/** Wraps an id that native code has just added to the table. The tensor is in no scope. */
export let adopt: <D extends DType = DType>(id: TensorId) => Tensor<D>;

/** Gives a tensor's id, or throws `ERR_DISPOSED`. The id is good only while the tensor stays reachable and undisposed. */
export let idOf: (tensor: Tensor) => TensorId;

/** Works as `idOf` does, and also throws `ERR_DEVICE` for a tensor on a GPU. */
export let hostIdOf: (tensor: Tensor) => TensorId;

/** Names a tensor for a message, as in `float32[2, 3]`. */
export let labelOf: (tensor: Tensor) => string;

/** Works as `adopt` does, and puts the tensor in the caller's scope. */
export function adoptInScope<D extends DType>(id: TensorId): Tensor<D> {
  const tensor = adopt<D>(id);
  currentScope()?.track(tensor);
  return tensor;
}

/** Makes another reference to the same view, in no scope. */
export function retain<D extends DType>(tensor: Tensor<D>): Tensor<D> {
  return adopt(addon.tensorRetain(idOf(tensor)));
}

export function checkTensor(name: string, value: unknown): Tensor {
  if (value instanceof Tensor) return value;
  throw invalidArgument(name, "a tensor", value);
}

function operandId(name: string, value: unknown): TensorId {
  if (value instanceof Tensor) return idOf(value);
  throw invalidArgument(name, "a Tensor", value);
}

function kindOf(operand: Operand): OperandKind {
  return operand instanceof Tensor ? OperandKind.tensor : kindOfScalar(operand);
}

function valueOf(operand: Operand): OperandValue {
  return operand instanceof Tensor ? idOf(operand) : valueOfScalar(operand);
}

function unary<D extends DType>(name: string, x: Tensor): Tensor<D> {
  return computedFrom(x, adoptInScope(addon.elementwiseUnary(unaryOperations.get(name)!, idOf(x))));
}

export function binary<D extends DType>(name: string, a: Operand, b: Operand): Tensor<D> {
  const operation = binaryOperations.get(name)!;
  const result = adoptInScope<D>(addon.elementwiseBinary(operation, kindOf(a), valueOf(a), kindOf(b), valueOf(b)));
  return computedFrom(a, computedFrom(b, result));
}

function dimsInScratch(start: number, count: number): number[] {
  // An array that grows from empty takes room for 17 numbers.
  if (count === 1) return [scratch[start]!];
  if (count === 2) return [scratch[start]!, scratch[start + 1]!];
  const dims: number[] = [];
  for (let at = start; at < start + count; at++) dims.push(scratch[at]!);
  return dims;
}

function disposedError(label: string): TensorspanError {
  const advice = "If a scope made it, return it from there or pass it to keep().";
  return new TensorspanError("ERR_DISPOSED", `This ${label} tensor has been disposed. ${advice}`);
}

/**
 * A strided view of native memory. Make one with `tensor`, `empty`, `zeros`, `ones` or `fromDLPack`.
 *
 * Every method that gives a tensor gives a new one, with its own reference to the memory and its own lifetime.
 * Negative dims and indices count from the end.
 */
export class Tensor<D extends DType = DType> implements Disposable {
  /** The id is 0 once the tensor has been disposed. */
  #id: TensorId;
  readonly #type: DTypeInfo;
  readonly #isShared: boolean;
  readonly #isReadOnly: boolean;
  readonly #device: DeviceIndex;
  // The shape and the strides are frozen when first shown, because freezing costs more than the rest of the constructor.
  readonly #shape: Dims;
  readonly #strides: Dims;
  #data: DataOf<DType> | undefined;

  static {
    adopt = (id) => new Tensor(constructing, id);
    idOf = (tensor) => tensor.#liveId();
    hostIdOf = (tensor) => tensor.#hostId();
    labelOf = (tensor) => tensor.#label();
    contentsProperty = {
      enumerable: true,
      get(this: Tensor): Contents {
        const id = this.#id !== 0 && this.#device === HOST ? this.#id : undefined;
        return readContents(id, this.#type, { shape: this.#shape, strides: this.#strides });
      },
    };
  }

  private constructor(token: symbol, id: TensorId) {
    if (token !== constructing) {
      throw new TensorspanError("ERR_INVALID_ARGUMENT", "Make a Tensor with tensor(), empty(), zeros() or ones().");
    }
    addon.tensorOwn(id, this);
    this.#id = id;
    this.#type = dtypeTable[scratch[0]!]!;
    this.#isShared = scratch[1] === 1;
    this.#isReadOnly = scratch[2] === 1;
    this.#device = scratch[3]!;
    const rank = scratch[4]!;
    this.#shape = dimsInScratch(5, rank);
    this.#strides = dimsInScratch(5 + rank, rank);
    Object.defineProperty(this, "contents", contentsProperty);
  }

  get dtype(): D {
    // Whoever made the tensor chose D to match.
    return this.#type.name as D;
  }

  get device(): Device {
    return deviceName(this.#device);
  }

  get shape(): readonly number[] {
    return Object.freeze(this.#shape);
  }

  /** In elements. A stride may be zero or negative. */
  get strides(): readonly number[] {
    return Object.freeze(this.#strides);
  }

  get rank(): number {
    return this.#shape.length;
  }

  /** The number of elements. */
  get size(): number {
    return sizeOf(this.#shape);
  }

  get byteLength(): number {
    return this.size * this.#type.itemSize;
  }

  /** Whether a local worker gets this very memory. */
  get isShared(): boolean {
    return this.#isShared;
  }

  /** Whether the elements lie in row-major order with no gaps. */
  get isContiguous(): boolean {
    return isContiguous(this.#shape, this.#strides);
  }

  /** Whether the elements lie in column-major order with no gaps. */
  get isFortranContiguous(): boolean {
    return isContiguous(this.#shape.toReversed(), this.#strides.toReversed());
  }

  /** Whether the library that this tensor was imported from forbids writes. */
  get isReadOnly(): boolean {
    return this.#isReadOnly;
  }

  get isDisposed(): boolean {
    return this.#id === 0;
  }

  /**
   * A typed array over the tensor's own bytes, for contiguous tensors. It keeps that memory for as long as it can be
   * reached, also after `dispose()`.
   *
   * @example
   * zeros([2, 2]).data.set([1, 2, 3, 4]);
   */
  get data(): DataOf<D> {
    // An empty array over a tensor that has elements was detached by something else, such as a byte stream.
    if (!this.#data || (this.#data.length === 0 && this.size > 0)) {
      this.#data = new this.#type.array(createBuffer(this.#hostId(), this.#type, this.#geometry(), this.#isReadOnly));
    }
    // The dtype table pairs each name with its array.
    return this.#data as DataOf<D>;
  }

  /** The values as nested arrays, or a lone value at rank 0. */
  toArray(): Nested<ElementOf<D>> {
    // The element's type follows the dtype.
    return readNested(this.#hostId(), this.#type, this.#shape) as Nested<ElementOf<D>>;
  }

  /** The value of a tensor that has exactly one element. */
  item(): ElementOf<D> {
    const id = this.#hostId();
    if (this.size !== 1) throw new TensorspanError("ERR_SHAPE", `item: ${this.#label()} does not have one element.`);
    // The element's type follows the dtype.
    return readNested(id, this.#type, []) as ElementOf<D>;
  }

  /** A contiguous, writable copy in shared memory, or on the same GPU. */
  clone(): Tensor<D> {
    return this.#computed(addon.tensorCopy(this.#liveId(), this.#device));
  }

  /**
   * A contiguous copy on another device, made off the event loop, or the same memory if it is there already. This
   * tensor may be disposed at once, but not written to until the promise settles.
   *
   * @example
   * using onGpu = await batch.toDevice("cuda:0");
   * using back = await onGpu.toDevice("cpu");
   */
  async toDevice(device: Device, options: Abortable = {}): Promise<Tensor<D>> {
    checkOptions("options", options, ["signal"]);
    const target = parseDevice(device ?? null);
    const id = this.#liveId();
    checkJobOptions(options);
    if (target === this.#device) return this.#computed(addon.tensorRetain(id));
    const scope = currentScope();
    return copyAsync(id, target, options, (copied) => {
      const copy = computedFrom(this, adopt<D>(copied));
      return scope?.track(copy) ?? copy;
    });
  }

  /** The same memory if it is shared, and otherwise a copy that is. */
  share(): Tensor<D> {
    return this.#isShared ? this.#computed(addon.tensorRetain(this.#liveId())) : this.clone();
  }

  /** The same memory if it is contiguous, and otherwise a copy that is. */
  contiguous(): Tensor<D> {
    return this.isContiguous ? this.#computed(addon.tensorRetain(this.#liveId())) : this.clone();
  }

  /**
   * The values converted to `dtype`, always in new memory. Floats round to nearest. A float becomes an integer by
   * truncating and clamping, and an integer becomes a narrower one by wrapping.
   *
   * @example
   * tensor([1.5, 300]).astype("uint8").toArray(); // [1, 255]
   */
  astype<To extends DType>(dtype: To): Tensor<To> {
    return this.#computed(addon.tensorCast(this.#liveId(), dtypeInfo(dtype).index));
  }

  /**
   * A capsule for another native addon, with its own reference to this memory. It holds a `DLManagedTensorVersioned`,
   * or with `legacy` a `DLManagedTensor`.
   */
  toDLPack(options: { legacy?: boolean | undefined } = {}): DLPackCapsule {
    checkOptions("options", options, ["legacy"]);
    const legacy = checkFlag("legacy", options.legacy, false);
    // The brand exists only in the type.
    return addon.capsuleExport(this.#liveId(), legacy) as DLPackCapsule;
  }

  /** Drops this tensor's reference to its memory. Views and typed arrays keep their own. Safe to repeat. */
  dispose(): void {
    const id = this.#id;
    if (id === 0) return;
    this.#id = 0;
    if (this.#data) releaseLeavingBuffer(id);
    else addon.tensorRelease(id);
    this.#data = undefined;
    untrack(this);
    releaseOriginal(this);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  // Autograd

  /**
   * Has PyTorch compute the gradients of a tensor that a worker returned from an autograd graph. `gradient` is needed
   * unless the tensor has one element.
   *
   * @example
   * using loss = await criterion(await model(images), labels);
   * await loss.backward();
   */
  async backward(gradient?: Tensor): Promise<void> {
    this.#liveId();
    const graph = graphOf(this);
    if (!graph) {
      const problem = `This ${this.#label()} tensor is in no autograd graph`;
      const advice = "Only one that PyTorch returned with requires_grad is, and not one that JavaScript computed.";
      throw new TensorspanError("ERR_UNSUPPORTED", `${problem}. ${advice}`);
    }
    await graph.caller.call("torch.autograd:backward", [this, gradient && checkTensor("the gradient", gradient)]);
  }

  /** The same memory, apart from any autograd graph. */
  detach(): Tensor<D> {
    return adoptInScope(addon.tensorRetain(this.#liveId()));
  }

  // Views

  /**
   * The same elements in another shape, of which one dim may be -1. A view where strides can express it, as they
   * always can for a contiguous tensor, and otherwise a counted copy.
   *
   * @example
   * zeros([8, 4, 4]).reshape([8, -1]).shape; // [8, 16]
   */
  reshape(shape: readonly number[]): Tensor<D> {
    const dims = fitShape(shape, this.size, () => this.#label());
    return this.#computed(views.reshape(this.#liveId(), this.#geometry(), dims, this.#device));
  }

  /** Joins the dims from `startDim` to `endDim`, both included. It copies only where `reshape` would. */
  flatten(startDim = 0, endDim = -1): Tensor<D> {
    return this.reshape(views.flattenedShape(this.#geometry(), startDim, endDim));
  }

  /** Joins `dim` and all dims after it. */
  flattenFrom(dim: number): Tensor<D> {
    return this.flatten(checkInteger("the dim for flattenFrom", dim), -1);
  }

  /** Joins `dim` and all dims before it. */
  flattenTo(dim: number): Tensor<D> {
    return this.flatten(0, checkInteger("the dim for flattenTo", dim));
  }

  /** Joins all dims into one. */
  flattenAll(): Tensor<D> {
    return this.flatten();
  }

  /** A view that repeats dims of length 1, and adds dims on the left, by NumPy's rules. */
  broadcastTo(shape: readonly number[]): Tensor<D> {
    return this.#view(views.broadcastTo(this.#geometry(), shape));
  }

  /**
   * A view that repeats the tensor along new leading dims.
   *
   * @example
   * zeros([3]).broadcastLeft([4, 2]).shape; // [4, 2, 3]
   */
  broadcastLeft(dims: readonly number[]): Tensor<D> {
    return this.broadcastTo([...checkShape(dims), ...this.#geometry().shape]);
  }

  /** A view without `dim`, which must have length 1. By default, without any dim of length 1. */
  squeeze(dim?: number): Tensor<D> {
    return this.#view(views.squeeze(this.#geometry(), dim));
  }

  /** A view with a new dim of length 1 at `dim`. */
  unsqueeze(dim: number): Tensor<D> {
    return this.#view(views.unsqueeze(this.#geometry(), dim));
  }

  /**
   * A view of one position in each leading dim.
   *
   * @example
   * matrix.get(-1); // the last row
   * matrix.get(0, 2).item();
   */
  get(...indices: number[]): Tensor<D> {
    return this.#view(views.get(this.#geometry(), indices));
  }

  /** A view of `length` positions of `dim`, from `start`. They must all exist. */
  narrow(dim: number, start: number, length: number): Tensor<D> {
    return this.#view(views.narrow(this.#geometry(), dim, start, length));
  }

  /**
   * A view by Python's slicing rules, with one argument for each leading dim.
   *
   * @example
   * x.slice([1, 3]); // x[1:3]
   * x.slice(null, 0); // x[:, 0]
   * x.slice([1], [null, null, -1]); // x[1:, ::-1]
   */
  slice(...ranges: SliceRange[]): Tensor<D> {
    return this.#view(views.slice(this.#geometry(), ranges));
  }

  /** A view with two dims swapped. */
  transpose(dim0: number, dim1: number): Tensor<D> {
    return this.#view(views.transpose("transpose", this.#geometry(), dim0, dim1));
  }

  /** A view with the last two dims swapped. */
  t(): Tensor<D> {
    return this.#view(views.transpose("t", this.#geometry(), -2, -1));
  }

  /** A view whose dim `i` is this tensor's dim `dims[i]`. */
  permute(dims: readonly number[]): Tensor<D> {
    return this.#view(views.permute(this.#geometry(), dims));
  }

  // Elementwise operations

  /**
   * The sum, with broadcasting. Integers wrap.
   *
   * @example
   * x.add(bias);
   */
  add<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary("add", this, other);
  }

  /** The difference, with broadcasting. The function `sub` takes a number on the left. */
  sub<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary("sub", this, other);
  }

  /** The product of each pair of elements, with broadcasting. */
  mul<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary("mul", this, other);
  }

  /**
   * The true quotient, with broadcasting. That of integers is `float32`.
   *
   * @example
   * pixels.div(255);
   */
  div<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Quotient<{ dtype: T }, B>> {
    return binary("div", this, other);
  }

  /** The quotient rounded down, as by Python's `//`. That of integers is an integer, and a zero divisor throws. */
  floorDiv<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary("floorDiv", this, other);
  }

  /** Each element to the power of `other`, with broadcasting. Between integers, a negative power throws. */
  pow<T extends DType, B extends Operand>(this: Tensor<T>, other: B): Tensor<Promoted<{ dtype: T }, B>> {
    return binary("pow", this, other);
  }

  /** Whether each element equals `other`. NaN equals nothing. */
  eq(other: Operand): Tensor<"bool"> {
    return binary("eq", this, other);
  }

  /** Whether each element differs from `other`. NaN differs from everything. */
  ne(other: Operand): Tensor<"bool"> {
    return binary("ne", this, other);
  }

  /** Whether each element is less than `other`. */
  lt(other: Operand): Tensor<"bool"> {
    return binary("lt", this, other);
  }

  /** Whether each element is at most `other`. */
  le(other: Operand): Tensor<"bool"> {
    return binary("le", this, other);
  }

  /** Whether each element is greater than `other`. */
  gt(other: Operand): Tensor<"bool"> {
    return binary("gt", this, other);
  }

  /** Whether each element is at least `other`. */
  ge(other: Operand): Tensor<"bool"> {
    return binary("ge", this, other);
  }

  /**
   * Takes `a` where this bool tensor is true, and `b` elsewhere. All three broadcast.
   *
   * @example
   * x.gt(0).where(x, x.mul(0.01));
   */
  where<A extends Operand, B extends Operand>(a: A, b: B): Tensor<Promoted<A, B>> {
    const id = addon.elementwiseWhere(this.#liveId(), kindOf(a), valueOf(a), kindOf(b), valueOf(b));
    return computedFrom(a, computedFrom(b, adoptInScope(id)));
  }

  /** -x. Integers wrap. */
  neg(): Tensor<D> {
    return unary("neg", this);
  }

  /** |x|, which is real for a complex x. */
  abs<T extends DType>(this: Tensor<T>): Tensor<RealOf<T>> {
    return unary("abs", this);
  }

  /** x times x. Integers wrap. */
  sqr(): Tensor<D> {
    return unary("sqr", this);
  }

  /** x, or 0 where x is negative. NaN stays NaN. */
  relu(): Tensor<D> {
    return unary("relu", this);
  }

  /** The square root. */
  sqrt<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("sqrt", this);
  }

  /** 1 / x. */
  recip<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("recip", this);
  }

  /** e to the power of x. */
  exp<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("exp", this);
  }

  /** The natural logarithm. */
  log<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("log", this);
  }

  /** The sine of x radians. */
  sin<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("sin", this);
  }

  /** The cosine of x radians. */
  cos<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("cos", this);
  }

  /** The hyperbolic tangent. */
  tanh<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("tanh", this);
  }

  /** x / (1 + exp(-x)). */
  silu<T extends DType>(this: Tensor<T>): Tensor<FloatOf<T>> {
    return unary("silu", this);
  }

  /**
   * x times the normal distribution function of x, as in PyTorch.
   *
   * @example
   * hidden.gelu({ approximate: "tanh" });
   */
  gelu<T extends DType>(this: Tensor<T>, options: GeluOptions = {}): Tensor<FloatOf<T>> {
    return unary(geluOperation(options), this);
  }

  // Operations along dims

  /**
   * The sum over one dim, several, or by default all. Integers and bools add up in 64 bits.
   *
   * @example
   * x.sum().item();
   * x.sum([0, 2], { keepDim: true });
   */
  sum(dims?: ReducedDims, options?: ReduceOptions): Tensor<SumDType<D>> {
    return this.#computed(reduce("sum", this.#liveId(), dims, options));
  }

  /** The mean over one dim, several, or by default all. That of integers or bools is float64. */
  mean(dims?: ReducedDims, options?: ReduceOptions): Tensor<MeanDType<D>> {
    return this.#computed(reduce("mean", this.#liveId(), dims, options));
  }

  /** The least value over one dim, several, or by default all. NaN if any is NaN. */
  min(dims?: ReducedDims, options?: ReduceOptions): Tensor<D> {
    return this.#computed(reduce("min", this.#liveId(), dims, options));
  }

  /** The greatest value over one dim, several, or by default all. NaN if any is NaN. */
  max(dims?: ReducedDims, options?: ReduceOptions): Tensor<D> {
    return this.#computed(reduce("max", this.#liveId(), dims, options));
  }

  /** Where `min` is first found. Over several dims, the index counts through them in row-major order. */
  argmin(dims?: ReducedDims, options?: ReduceOptions): Tensor<"int64"> {
    return adoptInScope(reduce("argmin", this.#liveId(), dims, options));
  }

  /**
   * Where `max` is first found. Over several dims, the index counts through them in row-major order.
   *
   * @example
   * tensor([[1, 9], [7, 7]]).argmax(-1).toArray(); // [1n, 0n]
   */
  argmax(dims?: ReducedDims, options?: ReduceOptions): Tensor<"int64"> {
    return adoptInScope(reduce("argmax", this.#liveId(), dims, options));
  }

  /** The exponentials of a float tensor, scaled to add up to 1 along `dim`. */
  softmax(dim: number): Tensor<D> {
    return this.#computed(addon.tensorSoftmax(this.#liveId(), checkInteger("the dim for softmax", dim)));
  }

  /**
   * The `k` largest values along a dim, largest first, and their indices. Equal values keep their order.
   *
   * @example
   * const { values, indices } = logits.softmax(-1).topk(5);
   */
  topk(k: number, options: TopkOptions = {}): { values: Tensor<D>; indices: Tensor<"int64"> } {
    const [values, indices] = topk(this.#liveId(), k, options);
    return { values: this.#computed(values), indices: adoptInScope(indices) };
  }

  /**
   * The listed positions of `dim`, in new memory. The shape of `indices` takes the place of that dim.
   *
   * @example
   * embeddings.indexSelect(0, [15496, 995, -1]);
   */
  indexSelect(dim: number, indices: Tensor | IndexList): Tensor<D> {
    checkInteger("the dim for indexSelect", dim);
    return this.#computed(
      indices instanceof Tensor
        ? addon.tensorIndexSelect(this.#liveId(), dim, idOf(indices))
        : selectByList(this.#liveId(), dim, indices),
    );
  }

  // Comparisons, products and quantization

  /** Whether `other` has the same shape and the same values, whatever its dtype. NaN equals nothing. */
  equal(other: Tensor): boolean {
    return areEqual(this.#comparand(), checkTensor("each operand of equal", other).#comparand());
  }

  /**
   * Whether every element is within `atol + rtol * |other|` of `other`'s, with broadcasting.
   *
   * @example
   * logits.allclose(expected, { atol: 1e-4 });
   */
  allclose(other: Tensor, options: AllcloseOptions = {}): boolean {
    return areClose(this.#comparand(), checkTensor("each operand of allclose", other).#comparand(), options);
  }

  /**
   * The matrix product, by NumPy's rules: the last two dims are matrices, and those before them broadcast. A vector
   * counts as a row on the left and as a column on the right. A transposed view needs no copy first.
   *
   * @example
   * queries.matmul(keys.t()); // [heads, m, k] by [heads, k, n] gives [heads, m, n]
   */
  matmul(other: Tensor<D>): Tensor<D> {
    const id = addon.tensorMatmul(this.#liveId(), operandId("the operand of matmul", other));
    return computedFrom(other, this.#computed(id));
  }

  /** `matmul`, off the event loop. The operands may be disposed at once, but not written to until it settles. */
  matmulAsync(other: Tensor<D>, options: Abortable = {}): Promise<Tensor<D>> {
    const start = (): JobId<TensorId> =>
      addon.tensorMatmulJob(this.#liveId(), operandId("the operand of matmul", other));
    return computeAsync(start, options, (id) => computedFrom(this, computedFrom(other, adopt<D>(id))));
  }

  /**
   * The rows packed into ggml's blocks. Their length must be a multiple of 32, or of 256 for the `_k` types.
   *
   * @example
   * ones([4, 256]).quantize("q4_k").byteLength; // 576
   */
  quantize(type: QuantizeType): QuantizedTensor {
    return fromBlocks(adoptInScope(addon.quantize(this.#liveId(), checkBlockType("type", type))), type, this.shape);
  }

  /** `quantize`, off the event loop. The tensor may be disposed at once, but not written to until it settles. */
  async quantizeAsync(type: QuantizeType, options: Abortable = {}): Promise<QuantizedTensor> {
    const start = (): JobId<TensorId> => addon.quantizeJob(this.#liveId(), checkBlockType("type", type));
    return fromBlocks(await computeAsync(start, options, adopt), type, this.shape);
  }

  // Conversions to text and to primitives

  /** JSON has no 64-bit integers, NaN or infinities, so those become strings. */
  toJSON(): { dtype: D; shape: number[]; data: Nested<JsonElement> } {
    const data = readNested(this.#hostId(), this.#type, this.#shape, toJsonElement);
    return { dtype: this.dtype, shape: [...this.#shape], data };
  }

  /** The dtype, the shape and the values, with the middle of a large tensor left out. A GPU's are not read. */
  toString(): string {
    if (this.#id === 0) return `Tensor ${this.#label()} (disposed)`;
    return `Tensor ${this.#label()}${this.#device === HOST ? formatTensor(this, this.#id) : ` on ${this.device}`}`;
  }

  /** A tensor of one element stands for its value, so `loss < best` works. Any other is refused as a number. */
  [Symbol.toPrimitive](hint: string): string | number | bigint | boolean {
    if (hint === "string" || (hint === "default" && (this.size !== 1 || this.#type.kind === "complex"))) {
      return this.toString();
    }
    const value: ElementOf<DType> = this.item();
    if (typeof value !== "object") return value;
    throw new TensorspanError("ERR_DTYPE", `${this.#label()} is complex, and so is no number. Use item().`);
  }

  /** @internal */
  [inspect.custom](depth: number | null, _options: InspectOptions): string {
    // The prototype, and objects made from it, are inspected too.
    if (!(#id in this)) return "Tensor {}";
    return depth !== null && depth < 0 ? `[Tensor ${this.#label()}]` : this.toString();
  }

  /** @internal */
  [DISPLAY](): MimeBundle {
    return this.#id === 0 ? addon.displayNotice("Tensor", this.#label(), "disposed") : addon.displayTensor(this.#id);
  }

  #label(): string {
    return `${this.#type.name}${formatDims(this.#shape)}`;
  }

  #liveId(): TensorId {
    if (this.#id !== 0) return this.#id;
    throw disposedError(this.#label());
  }

  #hostId(): TensorId {
    const id = this.#liveId();
    if (this.#device === HOST) return id;
    throw new TensorspanError(
      "ERR_DEVICE",
      `This ${this.#label()} tensor is on ${this.device}, where its elements cannot be read. ` +
        'Move it with toDevice("cpu"), or pass it to Python.',
    );
  }

  /** This is cheaper than `shape` and `strides`, because it freezes neither. So it must never reach a user. */
  #geometry(): Geometry {
    this.#liveId();
    return { shape: this.#shape, strides: this.#strides };
  }

  /** Adopts a tensor that was computed from this one. */
  #computed<Result extends DType>(id: TensorId): Tensor<Result> {
    return computedFrom(this, adoptInScope(id));
  }

  #view({ shape, strides, offset }: View): Tensor<D> {
    return this.#computed(addon.tensorView(this.#liveId(), shape, strides, offset));
  }

  #comparand(): Comparand {
    return { id: this.#hostId(), dtype: this.#type.name, shape: this.#shape, strides: this.#strides };
  }
}

/** Takes over the part of a description that has been checked. */
export let toQuantized: (description: Description) => QuantizedTensor;

/** A tensor in one of ggml's block types. It comes from `Tensor.quantize`, a checkpoint or a worker. */
export class QuantizedTensor extends Composite<Tensor> {
  readonly layout = QUANTIZED;
  readonly dtype: QuantizedDType;
  /** The packed bytes, as GGUF stores them. The last dim counts the bytes of a row. */
  readonly blocks: Tensor<"uint8">;

  static {
    toQuantized = (description) => new QuantizedTensor(constructing, description);
  }

  private constructor(token: symbol, description: Description) {
    if (token !== constructing) {
      throw new TensorspanError("ERR_INVALID_ARGUMENT", "Make a QuantizedTensor with quantize() or quantizedTensor().");
    }
    super(description);
    this.dtype = description.dtype;
    // The description has been checked.
    this.blocks = description.parts[0]!.tensor as Tensor<"uint8">;
    Object.freeze(this);
  }

  get rank(): number {
    return this.shape.length;
  }

  /** The number of elements. */
  get size(): number {
    return sizeOf(this.shape);
  }

  /** Of the blocks. */
  get byteLength(): number {
    return this.blocks.byteLength;
  }

  /** Every element, in new shared memory. */
  dequantize(): Tensor<"float32"> {
    return adoptInScope(addon.dequantize(...this.#weights()));
  }

  /** `dequantize`, off the event loop. */
  dequantizeAsync(options: Abortable = {}): Promise<Tensor<"float32">> {
    return computeAsync(() => addon.dequantizeJob(...this.#weights()), options, adopt<"float32">);
  }

  /**
   * The positions `indices` of the first dim, of which only those are read. The indices may have any shape, which takes
   * the place of that dim.
   *
   * @example
   * embeddings.dequantizeRows([464, 3290]).shape; // [2, 768]
   */
  dequantizeRows(indices: Tensor | TensorData): Tensor<"float32"> {
    const weights = this.#weights();
    if (indices instanceof Tensor) return adoptInScope(addon.dequantizeRows(...weights, idOf(indices)));
    const given = fromData(indices, dtypeInfo("int64"), undefined, HOST);
    try {
      return adoptInScope(addon.dequantizeRows(...weights, given));
    } finally {
      addon.tensorRelease(given);
    }
  }

  /**
   * `x` of shape [..., k] times the transpose of these weights of shape [n, k], computed on the packed blocks.
   *
   * @example
   * randn([512, 256]).quantize("q4_k").matmulT(randn([3, 256])).shape; // [3, 512]
   */
  matmulT(x: Tensor): Tensor<"float32"> {
    return computedFrom(x, adoptInScope(addon.matmulT(...this.#weights(), operandId("x", x))));
  }

  /** `matmulT`, off the event loop. */
  matmulTAsync(x: Tensor, options: Abortable = {}): Promise<Tensor<"float32">> {
    const start = (): JobId<TensorId> => addon.matmulTJob(...this.#weights(), operandId("x", x));
    return computeAsync(start, options, (id) => computedFrom(x, adopt<"float32">(id)));
  }

  override toString(): string {
    return `QuantizedTensor ${this.#label()} (${this.isDisposed ? "disposed" : `${this.byteLength} bytes`})`;
  }

  /** @internal */
  [inspect.custom](): string {
    // The prototype, and objects made from it, are inspected too.
    return #label in this ? this.toString() : "QuantizedTensor {}";
  }

  /** @internal */
  [DISPLAY](): MimeBundle {
    return displayComposite("QuantizedTensor", this, idOf);
  }

  #label(): string {
    return `${this.dtype}${formatDims(this.shape)}`;
  }

  #weights(): Weights {
    if (!this.isDisposed) return [idOf(this.blocks), this.dtype, this.shape];
    throw disposedError(this.#label());
  }
}

function fromBlocks(blocks: Tensor, dtype: string, shape: readonly number[]): QuantizedTensor {
  const parts = [{ role: "data", type: "", tensor: blocks }];
  return toQuantized({ layout: QUANTIZED, dtype, shape, attributes: null, parts });
}
