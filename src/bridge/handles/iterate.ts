import { Iterability } from "../../protocol.js";
import { dispose, keep } from "../../tensor/index.js";
import { STATE } from "./mark.js";
import type { Member } from "./reference.js";
import { optionsToRead } from "./result-forms.js";

/** What a step gives when the iterator has ended. */
export const DONE = Symbol("done");

/** The labels of generators' handles. */
export const GENERATORS: ReadonlySet<string> = new Set(["generator", "async_generator"]);

/** An iterator other than a generator may get ready in its `__iter__`, which Python's own loops call. */
async function start({ reference }: Member, source: object): Promise<unknown> {
  if (GENERATORS.has(reference.label)) return source;
  const options = { ...reference.stepOptions, stream: reference.stream };
  return keep(await reference.caller.call("@start", [source], options)) ?? source;
}

/** Asks Python for one item each time the consumer asks for one, and never sooner. `source` is the member's proxy. */
export async function* iterate(member: Member, source: object): AsyncGenerator<unknown, void> {
  const { reference } = member;
  const { caller } = reference;
  const isIterator = member.path.length === 0 && reference.iterability === Iterability.iterator;
  const isGenerator = isIterator && GENERATORS.has(reference.label);
  const iterator = isIterator
    ? await start(member, source)
    : keep(await caller.call("@iterate", [source], { result: "handle" }));
  const stream = (iterator as { [STATE]?: Member })[STATE]?.reference.stream;
  const options = optionsToRead(reference, { ...(isIterator ? reference.stepOptions : undefined), stream });

  let outcome: "left" | "done" | "failed" = "left";
  try {
    for (;;) {
      outcome = "failed";
      // Each item is awaited before the next is asked for, which gives the iteration its back-pressure.
      const item = await caller.call("@next", [iterator], options);
      outcome = item === DONE ? "done" : "left";
      if (item === DONE) return;
      yield item;
    }
  } finally {
    const needsClosing = outcome !== "done" && caller.isOpen && !(iterator === source && reference.isReleased);
    const closed = needsClosing ? caller.call("@close", [iterator], { isUnawaited: outcome !== "left" }) : undefined;
    for (const each of isIterator && iterator !== source ? [stream, reference.stream] : [stream]) {
      if (outcome === "done") each?.end();
      else if (outcome === "left" && closed && isGenerator) each?.leaveUnlessClosed(closed);
      else each?.leave();
    }
    if (iterator !== source) dispose(iterator);
    // After `break`, the generator's `finally` has run when the loop ends. After an abort, waiting could take long.
    if (outcome === "left") await closed;
    else closed?.catch(() => {});
  }
}
