// These exports are for the rest of this package only.
export { assemble } from "./assemble.js";
export { type Attributes, Composite, descriptionOf } from "./composite.js";
export { snapshot } from "./create.js";
export { dtypeInfo, type TypedArray } from "./dtype.js";
export { ItemTable } from "./item-table.js";
export { collectBuffersIfDue } from "./outliving-buffers.js";
export { checkAttributes, checkDescription, isAttributes } from "./parts.js";
export { currentScope, disposablesIn, disposeQuietly, type Scope, untrack } from "./scope.js";
export { adopt, type Description, idOf, retain } from "./tensor.js";
export { isPlain, objectsIn } from "./tree.js";
export { computedFrom, graphOf } from "./graph.js";
export { copyOf, copyRow } from "./copies.js";
