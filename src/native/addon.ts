import { createRequire } from "node:module";
import { join } from "node:path";
import { getSystemErrorName } from "node:util";
import { packageRoot } from "../environment/paths.js";
import { type ErrorCode, FormatError, messageOf, TensorspanError } from "../errors.js";
import { inNextSlice } from "../event-loop.js";
import { nodeFs } from "../on-use.js";
import type { Addon } from "./declarations.js";
import { collectGarbage } from "./garbage-collector.js";

function load(): Addon {
  const path = join(packageRoot, "prebuilds", `${process.platform}-${process.arch}`, "tensorspan.node");
  try {
    // The declaration file is the addon's only type.
    return createRequire(import.meta.url)(path) as Addon;
  } catch (cause) {
    const reason = nodeFs().existsSync(path)
      ? `Cannot load tensorspan's native addon: ${messageOf(cause)}`
      : `tensorspan's native addon has not been built: there is no ${path}`;
    const advice = "Run `npx tensorspan setup` to build it.";
    throw new TensorspanError("ERR_NOT_BUILT", `${reason}\n${advice}`, { cause });
  }
}

export function toError(code: ErrorCode, message: string, errno: number): TensorspanError {
  if (code === "ERR_FORMAT" || code === "ERR_CHECKSUM") return new FormatError(code, message);
  if (errno === 0) return new TensorspanError(code, message);
  // The cause is made in the manner of node:fs, whose numbers are negative.
  const name = getSystemErrorName(-errno);
  return new TensorspanError(code, message, { cause: Object.assign(new Error(name), { code: name, errno: -errno }) });
}

const TENSORS_FREED_IN_SLICE = 1024;

function freeBacklogInSlices(): void {
  inNextSlice(() => addon.freeBacklog(TENSORS_FREED_IN_SLICE) && freeBacklogInSlices());
}

/** Importing this module loads the addon, so code that set-up runs must not import it. */
export const addon: Addon = load();
addon.setErrorFactory(toError);
addon.setGarbageCollector(collectGarbage);
addon.setBacklogListener(freeBacklogInSlices);
