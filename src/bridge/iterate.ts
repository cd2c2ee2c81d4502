import { dispose, keep } from "../tensor/index.js";
import { Iterability } from "../protocol.js";
import type { Member } from "./reference.js";

/** What a step gives when the iterator has ended. */
export const DONE = Symbol("done");

/** Asks Python for one item each time the consumer asks for one, and never sooner. `source` is the proxy. */
export async function* iterate(member: Member, source: object): AsyncGenerator<unknown, void> {
  const { reference } = member;
  const { session } = reference;
  const isIterator = member.path.length === 0 && reference.iterability === Iterability.iterator;
  const options = isIterator ? reference.stepOptions : undefined;
  const iterator = isIterator ? source : keep(await session.call("@iterate", [source], { result: "handle" }));

  let ending: "left" | "done" | "failed" = "left";
  try {
    for (;;) {
      ending = "failed";
      // This is the back-pressure.
      const item = await session.call("@next", [iterator], options);
      ending = item === DONE ? "done" : "left";
      if (item === DONE) return;
      yield item;
    }
  } finally {
    const needsClosing = ending !== "done" && session.isOpen && !(isIterator && reference.isReleased);
    const closed = needsClosing ? session.call("@close", [iterator], { isUnawaited: ending !== "left" }) : undefined;
    if (!isIterator) dispose(iterator);
    // After `break`, the generator's `finally` has run when the loop ends. After an abort, waiting could take long.
    if (ending === "left") await closed;
    else closed?.catch(() => {});
  }
}
