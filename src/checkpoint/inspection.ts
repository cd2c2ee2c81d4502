// What the command line asks of a checkpoint besides its public methods.
import type { ErrorCode } from "../errors.js";
import { type JobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import type { Tensor } from "../tensor/index.js";
import { isObject, isPlain } from "../tensor/tree.js";
import { pack, unpack } from "../values/msgpack.js";
import { Tag } from "../protocol.js";
import { type Checkpoint, indexOf } from "./checkpoint.js";
import { decodeData } from "./decode.js";
import { decodeWire } from "./portions.js";

/** Stands in a structure for the tensor at a position of `names`. */
export class TensorSlot {
  readonly #position: number;
  /** The name. It is all that JSON shows. */
  readonly tensor: string;

  constructor(position: number, name: string) {
    this.#position = position;
    this.tensor = name;
  }

  get position(): number {
    return this.#position;
  }
}

export interface Outline {
  /** What `load` gives, with slots for tensors. Undefined where that is a flat dict of all the names, with no origins. */
  structure: unknown;
  /** For each name, why it cannot be read, or null. */
  refusals: (string | null)[];
}

/** Reads no tensor. */
export function outlineOf(checkpoint: Checkpoint): Outline {
  const { structure, refusals } = addon.indexOutline(indexOf(checkpoint));
  const slot = (position: number): Tensor =>
    // Decoding only puts it in its place.
    new TensorSlot(position, checkpoint.names[position]!) as unknown as Tensor;
  return {
    structure: structure && decodeWire(unpack(structure), "value", { tensor: slot }),
    refusals: decodeData<(string | Buffer | null)[]>(refusals, "refusals").map((each) => each && String(each)),
  };
}

/** Whether an outline's structure is a dict of all the names, and of nothing else. */
export function isFlat(structure: unknown, { names }: Checkpoint): boolean {
  if (structure === undefined) return true;
  if (!isObject(structure) || !isPlain(structure) || Object.keys(structure).length !== names.length) return false;
  return names.every((name) => Object.hasOwn(structure, name) && Reflect.get(structure, name) instanceof TensorSlot);
}

/** As the core's `Statistics`. */
export interface Statistics {
  min: number | bigint | null;
  max: number | bigint | null;
  mean: number | null;
  finite: number;
  nan: number;
  infinite: number;
  histogram: number[];
}

export type Measured = Statistics | { code: ErrorCode; message: string };

/** Reads the tensors one at a time. One that fails gives its error, and does not stop the rest. */
export function measure(
  checkpoint: Checkpoint,
  wanted: readonly { position: number; bytes: number }[],
  options: JobOptions,
): Promise<Measured[]> {
  const pairs = pack([Tag.list, ...wanted.flatMap(({ position, bytes }) => [BigInt(position), BigInt(bytes)])]);
  return runJob(
    () => addon.indexStatistics(indexOf(checkpoint), pairs),
    options,
    (results) => decodeData<Measured[]>(results, "statistics"),
  );
}
