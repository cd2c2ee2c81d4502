import type { AnyTensor, Checkpoint, TensorInfo } from "../../checkpoint/index.js";
import { TensorspanError } from "../../errors.js";
import { scope } from "../../tensor/index.js";
import { sizeOf } from "../../tensor/shape.js";
import type { Watched } from "../progress.js";
import { compareElements, type Counts, type Tolerance } from "./elements.js";
import { REGION_SIZE } from "./regions.js";

export interface Side {
  checkpoint: Checkpoint;
  /** Each name to compare, and the name in the index that it stands for. */
  tensors: Map<string, string>;
}

export type Described = Pick<TensorInfo, "shape" | "dtype" | "layout">;
export type Status = "equal" | "close" | "different" | "onlyInA" | "onlyInB" | "unreadable";

export interface TensorResult {
  name: string;
  status: Status;
  /** What makes it `different`. `storage` is for a raw tensor whose parts or attributes are not the other's. */
  reasons: ("shape" | "dtype" | "layout" | "storage" | "values")[];
  a: Described | null;
  b: Described | null;
  elements: Counts | null;
  error: { code: string; message: string } | null;
}

/** A tensor on both sides with one shape, whose `result` is still to be filled in. */
interface Pair {
  result: TensorResult;
  inA: string;
  inB: string;
  size: number;
  bytes: number;
}

const MOST_IN_A_BATCH = 1024;

function typeReasons({ a, b }: TensorResult): TensorResult["reasons"] {
  return (["dtype", "layout"] as const).filter((field) => a?.[field] !== b?.[field]);
}

/** Small tensors are read together, since each read is a trip to another thread. */
function* batchesOf(pairs: readonly Pair[]): Iterable<Pair[]> {
  let batch: Pair[] = [];
  let size = 0;
  for (const pair of pairs) {
    if (batch.length > 0 && (size + pair.size > REGION_SIZE || batch.length === MOST_IN_A_BATCH)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(pair);
    size += pair.size;
  }
  if (batch.length > 0) yield batch;
}

function judge(result: TensorResult, counts: Counts | undefined, typesCount: boolean): void {
  const types = typeReasons(result);
  result.elements = counts ?? null;
  if (!counts) result.reasons = types.length > 0 ? types : ["storage"];
  else result.reasons = [...(typesCount ? types : []), ...(counts.count > 0 ? (["values"] as const) : [])];
  if (result.reasons.length > 0) result.status = "different";
  else result.status = types.length > 0 || (counts?.unit === "elements" && counts.largest > 0) ? "close" : "equal";
}

function describe(info: TensorInfo | undefined): Described | null {
  return info ? { shape: info.shape, dtype: info.dtype, layout: info.layout } : null;
}

/** Decides all that the indexes can, in the order of A and then of B. */
function plan(a: Side, b: Side, names: Iterable<string>): { results: TensorResult[]; pairs: Pair[] } {
  const pairs: Pair[] = [];
  const results = Array.from(names, (name) => {
    const [ofA, ofB] = [a, b].map(({ checkpoint, tensors }) =>
      tensors.has(name) ? checkpoint.info(tensors.get(name)!) : undefined,
    );
    // It stays unreadable until its values have been compared.
    const facts = { a: describe(ofA), b: describe(ofB), elements: null, error: null };
    const result: TensorResult = { name, status: "unreadable", reasons: [], ...facts };
    if (!ofA || !ofB) {
      result.status = ofA ? "onlyInA" : "onlyInB";
    } else if (String(ofA.shape) === String(ofB.shape)) {
      const bytes = ofA.storedSize + ofB.storedSize;
      pairs.push({ result, inA: ofA.name, inB: ofB.name, size: sizeOf(ofA.shape), bytes });
    } else {
      result.status = "different";
      result.reasons = ["shape", ...typeReasons(result)];
    }
    return result;
  });
  return { results, pairs };
}

/** With no tolerance, a change of dtype or layout is a difference in itself. */
export async function diffTensors(
  [a, b]: readonly [Side, Side],
  names: Iterable<string>,
  tolerance: Tolerance | undefined,
  { signal, onProgress }: Watched,
): Promise<TensorResult[]> {
  const { results, pairs } = plan(a, b, names);
  const totalBytes = pairs.reduce((sum, { bytes }) => sum + bytes, 0);
  let doneBytes = 0;

  async function comparePair({ result, size, bytes }: Pair, x: AnyTensor, y: AnyTensor): Promise<void> {
    let compared = 0;
    const advance = (count: number): void =>
      onProgress({ doneBytes: doneBytes + Math.floor((bytes * (compared += count)) / size), totalBytes });
    judge(result, await compareElements(x, y, tolerance ?? { atol: 0, rtol: 0 }, { signal, advance }), !tolerance);
  }

  async function compareBatch(batch: readonly Pair[]): Promise<void> {
    const read = ({ checkpoint }: Side, side: "inA" | "inB"): Promise<Record<string, AnyTensor>> =>
      checkpoint.getMany<AnyTensor>(
        batch.map((pair) => pair[side]),
        { verify: true, signal },
      );
    const before = doneBytes;
    try {
      await scope(async () => {
        const [ofA, ofB] = [await read(a, "inA"), await read(b, "inB")];
        for (const pair of batch) {
          // The kernel takes every core.
          await comparePair(pair, ofA[pair.inA]!, ofB[pair.inB]!);
          onProgress({ doneBytes: (doneBytes += pair.bytes), totalBytes });
        }
      });
    } catch (error) {
      if (!(error instanceof TensorspanError)) throw error;
      doneBytes = before;
      if (batch.length === 1) {
        batch[0]!.result.error = { code: error.code, message: error.message };
        doneBytes += batch[0]!.bytes;
      } else {
        // One at a time, to find those at fault.
        for (const pair of batch) await compareBatch([pair]);
      }
    }
  }

  // One batch at a time is what bounds the memory.
  for (const batch of batchesOf(pairs)) await compareBatch(batch);
  return results;
}
