import { types } from "node:util";
import { invalidArgument } from "../arguments.js";
import { addon } from "../native/addon.js";
import type { Attributes } from "./composite.js";
import { tensor } from "./create.js";
import type { TensorData } from "./from-data.js";
import { toItem } from "./item-table.js";
import { adoptInScope, type Description, idOf, Tensor } from "./tensor.js";
import { isPlain } from "./tree.js";

/** Gives another reference to a tensor's memory, or a new tensor of the data. In the caller's scope. */
export function toPart(source: Tensor | TensorData): Tensor {
  return source instanceof Tensor ? adoptInScope(addon.tensorRetain(idOf(source))) : tensor(source);
}

export function isAttributes(value: unknown): value is Attributes {
  return typeof value === "object" && value !== null && (isPlain(value) || types.isMap(value));
}

export function checkAttributes(name: string, value: unknown): Attributes | null {
  if (value === undefined) return null;
  if (!isAttributes(value)) throw invalidArgument(name, "a plain object", value);
  return value;
}

/** Throws unless the parts fit the description, and any sparse indices are in range. */
export function checkDescription(description: Description): void {
  addon.itemCheck(...toItem(description, idOf));
}

/** Completes and checks a description. If that fails, the parts that `addParts` made are disposed. */
export function withParts(
  head: Omit<Description, "parts">,
  addParts: (add: (role: string, part: Tensor, type?: string) => void) => void,
): Description {
  const description: Description = { ...head, parts: [] };
  try {
    addParts((role, part, type = "") => description.parts.push({ role, type, tensor: part }));
    checkDescription(description);
  } catch (error) {
    for (const part of description.parts) part.tensor.dispose();
    throw error;
  }
  return description;
}
