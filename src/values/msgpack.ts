import type { Packr } from "msgpackr";
import { requireOnUse } from "../on-use.js";
import type { Wire } from "./tags.js";

// Values are arrays and scalars alone, so none of msgpackr's records, maps or global extensions come into play.
// Unless told not to, it reads references, by which a short message could stand for any number of values.
const OPTIONS = { useRecords: false, structuredClone: false, int64AsType: "bigint", copyBuffers: true } as const;

const msgpackr = requireOnUse<typeof import("msgpackr")>("msgpackr");
let loaded: Packr | undefined;

/** Loading takes some milliseconds, so code that is about to wait for something else can call this first. */
export function loadPackr(): Packr {
  return (loaded ??= new (msgpackr().Packr)({ ...OPTIONS }));
}

/** msgpackr goes on writing after the last message, so it would keep the room of the largest one for ever. */
const KEPT_BYTES = 16 << 20;

/** With `isTransient`, the next message overwrites this one, which spares V8 a stream of new buffers. */
export function pack(wire: Wire, isTransient = false): Buffer {
  const packr = loadPackr();
  const packed = packr.pack(wire, isTransient ? msgpackr().RESET_BUFFER_MODE : undefined);
  if (packed.length > KEPT_BYTES) packr.useBuffer(Buffer.allocUnsafeSlow(8192));
  return packed;
}

/** Nothing in the result refers to `source`. */
export function unpack(source: Buffer, start = 0, end = source.length): unknown {
  return loadPackr().unpack(source, { start, end });
}
