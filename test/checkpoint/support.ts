import { closeSync, ftruncateSync, openSync, readdirSync, readlinkSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { temporaryFolder } from "../process/support.js";

export { expectRejection } from "../bridge/support.js";

export const EXTENSIONS = ["safetensors", "zt", "mega"];

/** A path in a folder of its own, which goes when the test ends. */
export function pathTo(name) {
  return join(temporaryFolder(), name);
}

/** A file that a save is to replace, or to leave alone. */
export function oldFile(name) {
  const path = pathTo(name);
  writeFileSync(path, "old");
  return path;
}

/** Writes a safetensors file by hand, with holes. The data starts `skew` bytes past a multiple of 8. */
export function writeByHand(path, header, size, pieces: [number, Uint8Array][], skew = 0) {
  let json = JSON.stringify(header);
  while (json.length % 8 !== skew) json += " ";
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(json.length));
  const start = 8 + json.length;
  const fd = openSync(path, "w");
  writeSync(fd, Buffer.concat([length, Buffer.from(json)]));
  ftruncateSync(fd, start + size);
  for (const [offset, bytes] of pieces) writeSync(fd, bytes, 0, bytes.length, start + offset);
  closeSync(fd);
}

/** A file of one uint8 tensor, `big`, which is all zeros and takes no room. */
export function hollowFile(size) {
  const path = pathTo("hollow.safetensors");
  writeByHand(path, { big: { dtype: "U8", shape: [size], data_offsets: [0, size] } }, size, []);
  return path;
}

export function descriptorsOf(path, pid = process.pid) {
  return readdirSync(`/proc/${pid}/fd`).filter((fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`).startsWith(path);
    } catch {
      return false;
    }
  }).length;
}

export function bytesOf({ data }) {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("hex");
}
