import type { IndexBox } from "./checkpoint.js";
import type { JobId } from "./jobs.js";

/** What native/node/inspection.cpp exports. Each buffer is a packed value. */
export interface InspectionAddon {
  /** For each entry, why it cannot be read, or null. A flat checkpoint has no structure, whose tensors are positions. */
  indexOutline(index: IndexBox): { refusals: Buffer; structure?: Buffer };
  /** `wanted` lists positions and their weights for progress, in turn. Gives for each its statistics or its error. */
  indexStatistics(index: IndexBox, wanted: Buffer): JobId<Buffer>;
}
