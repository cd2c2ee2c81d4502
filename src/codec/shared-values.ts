import { isObject, objectsIn } from "../tensor/tree.js";
import { noteOrigin } from "../values/origin.js";
import { malformed } from "./path.js";

/** Stands for a shared value inside itself, until that value has been made. */
class Pending {
  value: object | undefined;
}

/** Replaces each item of an array, or each value of a `Map` or an object. A key or a member of a set stays. */
export function replaceChildren(container: object, replace: (child: unknown, key: unknown) => unknown): void {
  if (container instanceof Set || ArrayBuffer.isView(container)) return;
  const isMap = container instanceof Map;
  for (const [key, child] of isMap || Array.isArray(container) ? container.entries() : Object.entries(container)) {
    const next = replace(child, key);
    if (Object.is(next, child)) continue;
    if (isMap) container.set(key, next);
    else Reflect.set(container, key as PropertyKey, next);
  }
}

/** The values that a checkpoint has at several places, each of which is one object. */
export class SharedValues {
  readonly #values = new Map<unknown, object>();
  readonly #pending = new Map<unknown, Pending>();

  add(identity: unknown, value: unknown): object {
    if (!isObject(value)) throw malformed("a shared value that is no container");
    noteOrigin(value).isShared = true;
    this.#values.set(identity, value);
    const pending = this.#pending.get(identity);
    if (pending) pending.value = value;
    return value;
  }

  mention(identity: unknown): object {
    const known = this.#values.get(identity) ?? this.#pending.get(identity);
    return known ?? this.#pending.set(identity, new Pending()).get(identity)!;
  }

  /** Puts each value that contains itself in its places, once all has been decoded. */
  closeCycles(): void {
    const cyclic = [...this.#pending.values()].map(({ value }) => value);
    if (cyclic.includes(undefined)) throw malformed("a reference to a value that has not come");
    for (const container of objectsIn(cyclic, false)) {
      replaceChildren(container, (child) => (child instanceof Pending ? child.value : child));
    }
  }
}
