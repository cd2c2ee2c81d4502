// For the rest of this package only.
export { assemble } from "./assemble.js";
export { type Attributes, Composite, type Description, descriptionOf } from "./composite.js";
export { snapshot } from "./create.js";
export type { TypedArray } from "./dtype.js";
export { checkDescription, ItemTable } from "./items.js";
export { collectBuffersIfDue } from "./outliving-buffers.js";
export { checkAttributes, isAttributes } from "./parts.js";
export { currentScope, type Scope, untrack } from "./scope.js";
export { adopt, idOf, retain } from "./tensor.js";
