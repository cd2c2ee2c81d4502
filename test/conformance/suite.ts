import { afterAll, beforeAll, describe } from "vitest";
import { blocks } from "./blocks.js";
import { annotations } from "./annotations.js";
import { bulk } from "./bulk.js";
import { callbacks } from "./callbacks.js";
import { calls } from "./calls.js";
import { cancelledThreads } from "./cancelled-threads.js";
import { cancelling } from "./cancelling.js";
import { closing } from "./closing.js";
import { errors } from "./errors.js";
import { eventLoop } from "./event-loop.js";
import { generators } from "./generators.js";
import { handles } from "./handles.js";
import { iterables } from "./iterables.js";
import { keptResults } from "./kept-results.js";
import { keywords } from "./keywords.js";
import { type Kind, SPAWNED, type Subject } from "./kind.js";
import { memory } from "./memory.js";
import { operations } from "./operations.js";
import { tables } from "./tables.js";
import { roundTrips } from "./round-trips.js";
import { templates } from "./templates.js";
import { returned } from "./returned.js";
import { tensors } from "./tensors.js";
import { tracing } from "./tracing.js";
import { values } from "./values.js";

/** Holds one worker of a kind to all that docs/calls.md promises. Each file in kinds/ calls this once. */
export function conform({ start, differences }: Kind) {
  const w: Subject = { ...SPAWNED, ...differences, py: undefined, lib: undefined };
  const cleanUps: (() => unknown)[] = [];
  beforeAll(async () => {
    w.py = await start((cleanUp) => void cleanUps.unshift(cleanUp));
    w.lib = await w.py.import("./subjects.py");
  });
  afterAll(async () => {
    await w.py?.close(w.isPool ? { timeout: 0 } : undefined);
    for (const cleanUp of cleanUps) await cleanUp();
  });
  for (const part of [
    calls,
    values,
    returned,
    annotations,
    bulk,
    roundTrips,
    tensors,
    tables,
    memory,
    handles,
    keptResults,
    keywords,
    operations,
    templates,
    generators,
    callbacks,
    iterables,
    eventLoop,
    errors,
    blocks,
    tracing,
    cancelling,
    cancelledThreads,
    closing,
  ]) {
    describe(part.name, () => {
      part(w);
    });
  }
}
