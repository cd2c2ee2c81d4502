import { constants } from "node:buffer";
import { inspect, type InspectOptions } from "node:util";
import { checkFlag, checkOptions } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { type Abortable, checkJobOptions } from "../job.js";
import { DISPLAY, type MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import type { DeviceIndex } from "../native/devices.js";
import type { TensorId } from "../native/ids.js";
import { type Contents, readContents } from "./contents.js";
import { copyAsync, type Device, deviceName, HOST, parseDevice } from "./device.js";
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
import { ComputeMethods } from "./methods/compute.js";
import { releaseLeavingBuffer } from "./outliving-buffers.js";
import { type JsonElement, readNested, toJsonElement } from "./read.js";
import { currentScope, untrack } from "./scope.js";
import { type Dims, formatDims, isContiguous, sizeOf } from "./shape.js";
import type { Layout } from "./views.js";

declare const capsuleBrand: unique symbol;
/** An opaque value that carries one DLPack tensor between native addons. It can be consumed once. */
export interface DLPackCapsule {
  readonly [capsuleBrand]: true;
}

const constructing = Symbol("constructing");
const scratch = addon.scratch;

/** A tensor's one own property, which is what deep comparisons look at. */
let contentsProperty: PropertyDescriptor;

/** Wraps an id that native code has just added to the table. The tensor is in no scope. */
export let adopt: <D extends DType = DType>(id: TensorId) => Tensor<D>;

/** Throws `ERR_DISPOSED`. The id is good only while the tensor stays reachable and undisposed. */
export let idOf: (tensor: Tensor) => TensorId;

/** Like `idOf`, and throws `ERR_DEVICE` for a tensor on a GPU. */
export let hostIdOf: (tensor: Tensor) => TensorId;

/** Throws `ERR_DISPOSED`. Cheaper than `shape` and `strides`, which it does not freeze, so never hand it to a user. */
export let layoutOf: (tensor: Tensor) => Layout;

/** Such as `float32[2, 3]`, for messages. */
export let labelOf: (tensor: Tensor) => string;

/** Like `adopt`, but in the caller's scope. */
export function adoptInScope<D extends DType>(id: TensorId): Tensor<D> {
  const tensor = adopt<D>(id);
  currentScope()?.track(tensor);
  return tensor;
}

/** Another reference to the same view, in no scope. */
export function retain<D extends DType>(tensor: Tensor<D>): Tensor<D> {
  return adopt(addon.tensorRetain(idOf(tensor)));
}

// This class holds the memory. The methods that only delegate are inherited from methods/, which no other module may
// import: those classes must be defined before this one.

/**
 * A strided view of native memory. Make one with `tensor`, `empty`, `zeros`, `ones` or `fromDLPack`.
 *
 * Every method that gives a tensor gives a new one, with its own reference to the memory and its own lifetime.
 * Negative dims and indices count from the end.
 */
export class Tensor<D extends DType = DType> extends ComputeMethods<D> implements Disposable {
  /** 0 once disposed. */
  #id: TensorId;
  readonly #type: DTypeInfo;
  readonly #isShared: boolean;
  readonly #isReadOnly: boolean;
  readonly #device: DeviceIndex;
  // Frozen when first shown, because freezing costs more than the rest of the constructor.
  readonly #shape: Dims;
  readonly #strides: Dims;
  #data: DataOf<DType> | undefined;

  static {
    adopt = (id) => new Tensor(constructing, id);
    idOf = (tensor) => tensor.#liveId();
    hostIdOf = (tensor) => tensor.#hostId();
    labelOf = (tensor) => tensor.#label();
    layoutOf = (tensor) => {
      tensor.#liveId();
      return { shape: tensor.#shape, strides: tensor.#strides };
    };
    contentsProperty = {
      enumerable: true,
      get(this: Tensor): Contents {
        const id = this.#id !== 0 && this.#device === HOST ? this.#id : undefined;
        return readContents(id, this.#type, { shape: this.#shape, strides: this.#strides });
      },
    };
  }

  private constructor(token: symbol, id: TensorId) {
    super();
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
    const shape: number[] = [];
    const strides: number[] = [];
    for (let i = 0; i < rank; i++) {
      shape.push(scratch[5 + i]!);
      strides.push(scratch[5 + rank + i]!);
    }
    this.#shape = shape;
    this.#strides = strides;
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
      this.#data = new this.#type.array(this.#createBuffer());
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
    return adoptInScope(addon.tensorCopy(this.#liveId(), this.#device));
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
    if (target === this.#device) return adoptInScope(addon.tensorRetain(id));
    const scope = currentScope();
    return copyAsync(id, target, options, (copied) => {
      const copy = adopt<D>(copied);
      return scope?.track(copy) ?? copy;
    });
  }

  /** The same memory if it is shared, and otherwise a copy that is. */
  share(): Tensor<D> {
    return this.#isShared ? adoptInScope(addon.tensorRetain(this.#liveId())) : this.clone();
  }

  /** The same memory if it is contiguous, and otherwise a copy that is. */
  contiguous(): Tensor<D> {
    return this.isContiguous ? adoptInScope(addon.tensorRetain(this.#liveId())) : this.clone();
  }

  /**
   * The values converted to `dtype`, always in new memory. Floats round to nearest. A float becomes an integer by
   * truncating and clamping, and an integer becomes a narrower one by wrapping.
   *
   * @example
   * tensor([1.5, 300]).astype("uint8").toArray(); // [1, 255]
   */
  astype<To extends DType>(dtype: To): Tensor<To> {
    return adoptInScope(addon.tensorCast(this.#liveId(), dtypeInfo(dtype).index));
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
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** JSON has no 64-bit integers, NaN or infinities, so those become strings. */
  toJSON(): { dtype: D; shape: number[]; data: Nested<JsonElement> } {
    const data = readNested(this.#hostId(), this.#type, this.#shape, toJsonElement);
    return { dtype: this.dtype, shape: [...this.#shape], data };
  }

  /** The dtype, the shape and the values, with the middle of a large tensor left out. A GPU's are not read. */
  override toString(): string {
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
    throw new TensorspanError(
      "ERR_DISPOSED",
      `This ${this.#label()} tensor has been disposed. If a scope made it, return it from there or pass it to keep().`,
    );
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

  #createBuffer(): ArrayBuffer {
    const id = this.#hostId();
    const refuse = (code: "ERR_SHAPE" | "ERR_UNSUPPORTED" | "ERR_TOO_LARGE", reason: string): TensorspanError =>
      new TensorspanError(code, `Cannot take the data of ${this.#label()}: ${reason}.`);
    if (this.#isReadOnly) {
      throw refuse("ERR_UNSUPPORTED", "it is read-only, which a typed array cannot be. Use clone().data or toArray()");
    }
    if (!this.isContiguous) {
      throw refuse("ERR_SHAPE", `its strides ${formatDims(this.#strides)} are not contiguous. Use contiguous().data`);
    }
    if (this.byteLength > constants.MAX_LENGTH) {
      const sizes = `it has ${this.byteLength} bytes, and this Node's buffers hold ${constants.MAX_LENGTH}`;
      throw refuse("ERR_TOO_LARGE", `${sizes}. Take it in parts, with narrow()`);
    }
    return addon.bufferCreate(id);
  }
}
