import { types } from "node:util";
import { onAbort } from "../abort.js";
import { checkOptions, describe, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { checkJobOptions, type JobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import type { WriterBox } from "../native/checkpoint.js";
import type { Progress } from "../native/jobs.js";
import { Tensor } from "../tensor/index.js";
import {
  type Attributes,
  checkAttributes,
  Composite,
  type Description,
  descriptionOf,
  snapshot,
  type TypedArray,
} from "../tensor/internal.js";
import { describeDense } from "./attributes.js";
import type { AnyTensor } from "./checkpoint.js";
import { ItemEncoder } from "./encode.js";
import { ENCODING_OPTIONS, type EncodingOptions, packOptions, packSaveOptions, type SaveOptions } from "./options.js";
import { toTargetPath } from "./targets.js";
import { describeText, type TextArray } from "./text-arrays.js";

export interface AddOptions extends EncodingOptions {
  /** For a format that records them for each tensor. */
  attributes?: Attributes | undefined;
}

function describeAdded(value: unknown, own: (copy: Tensor) => Tensor): Description | undefined {
  if (value instanceof Tensor) return describeDense(value);
  if (value instanceof Composite) return descriptionOf<Tensor>(value);
  return types.isTypedArray(value) ? describeDense(own(snapshot(value))) : describeText(value, own);
}

/** Writes a flat checkpoint one tensor at a time. Nothing is at its path until `finish`. See `createWriter`. */
export class CheckpointWriter implements AsyncDisposable {
  readonly path: string;
  readonly #box: WriterBox;
  readonly #cancel = new AbortController();
  readonly #pending = new Set<Promise<void>>();
  readonly #onProgress: JobOptions["onProgress"];
  readonly #progress: Progress = { doneBytes: 0, totalBytes: 0 };
  readonly #unlisten: (() => void) | undefined;
  /** From the first call of `finish` or `abort`, until the file is in place or gone. */
  #ending: Promise<void> | undefined;

  /** @internal */
  constructor(path: string, box: WriterBox, { signal, onProgress }: JobOptions) {
    this.path = path;
    this.#box = box;
    this.#onProgress = onProgress;
    this.#unlisten = signal && onAbort(signal, () => void this.#abort(signal.reason));
  }

  /**
   * Tensors are written in the order of the calls, awaited or not. One may be disposed as soon as this has been called,
   * but must not be written to until it settles. After a refusal of the name or the tensor, the writer can go on.
   */
  add(name: string, tensor: AnyTensor | TypedArray | TextArray, options: AddOptions = {}): Promise<void> {
    const copies: Tensor[] = [];
    const own = (copy: Tensor): Tensor => (copies.push(copy), copy);
    try {
      this.#checkOpen();
      if (typeof name !== "string" || !name.isWellFormed()) throw invalidArgument("name", "text", name);
      checkOptions("options", options, [...ENCODING_OPTIONS, "attributes"]);
      const description = describeAdded(tensor, own);
      if (!description) {
        throw invalidArgument(`the value of ${describe(name)}`, "a tensor, a typed array or an array of text", tensor);
      }
      // The caller's own promise, so that a failure which `finish` reports or `abort` causes counts as handled.
      const adding: Promise<void> = this.#start(name, description, options).finally(() => this.#pending.delete(adding));
      this.#pending.add(adding);
      return adding;
    } catch (error) {
      return Promise.reject(error);
    } finally {
      for (const copy of copies) copy.dispose();
    }
  }

  /** Puts the file in place. If an `add` that was still pending fails, so does this, and the old file stays. */
  async finish(): Promise<void> {
    this.#checkOpen();
    return (this.#ending = this.#end());
  }

  /** Drops what was written, and rejects each pending `add`. Does nothing once the file is in place. */
  abort(): Promise<void> {
    return this.#abort(new TensorspanError("ERR_ABORTED", `Writing ${this.path} was aborted.`));
  }

  /** Aborts, unless `finish` has been called. */
  async [Symbol.asyncDispose](): Promise<void> {
    await (this.#ending?.catch(() => {}) ?? this.abort());
  }

  #checkOpen(): void {
    this.#cancel.signal.throwIfAborted();
    if (this.#ending) throw new TensorspanError("ERR_DISPOSED", `finish() has been called for ${this.path}.`);
  }

  #start(name: string, description: Description, options: AddOptions): Promise<void> {
    const attributes = checkAttributes("attributes", options.attributes) ?? description.attributes;
    const encoder = new ItemEncoder();
    encoder.describe({ ...description, attributes });
    const encoding = packOptions(options, ENCODING_OPTIONS);
    const start = () => addon.writerAdd(this.#box, name, ...encoder.items(), encoding);
    const { signal } = this.#cancel;
    if (!this.#onProgress) return runJob(start, { signal });

    const size = description.parts.reduce((sum, part) => sum + part.tensor.byteLength, 0);
    let counted = 0;
    const onProgress = ({ doneBytes }: Progress): void => {
      const done = Math.min(doneBytes, size);
      if (done <= counted) return;
      this.#progress.doneBytes += done - counted;
      counted = done;
      this.#onProgress?.({ ...this.#progress });
    };
    this.#progress.totalBytes += size;
    return runJob(start, { signal, onProgress }).catch((error: unknown) => {
      this.#progress.totalBytes -= size - counted;
      throw error;
    });
  }

  async #abort(reason: unknown): Promise<void> {
    this.#cancel.abort(reason);
    await (this.#ending ??= this.#end()).catch(() => {});
  }

  async #end(): Promise<void> {
    const { signal } = this.#cancel;
    try {
      try {
        await Promise.all(this.#pending);
        signal.throwIfAborted();
      } catch (error) {
        this.#cancel.abort(error);
        await runJob(() => addon.writerEnd(this.#box, false), {});
        throw error;
      }
      await runJob(() => addon.writerEnd(this.#box, true), { signal });
    } finally {
      this.#unlisten?.();
    }
  }
}

/**
 * Starts a checkpoint that need never be in memory all at once. `signal` and `onProgress` cover the writer's whole life.
 *
 * @example
 * await using writer = await createWriter("shards.zt");
 * for await (const [name, tensor] of produce()) await writer.add(name, tensor, { compress: 3 });
 * await writer.finish();
 */
export async function createWriter(path: string | URL, options: SaveOptions = {}): Promise<CheckpointWriter> {
  const target = toTargetPath(path);
  const settings = packSaveOptions(options);
  checkJobOptions(options);
  return runJob(
    () => addon.writerCreate(target, settings),
    { signal: options.signal },
    (box) => new CheckpointWriter(target, box, options),
  );
}
