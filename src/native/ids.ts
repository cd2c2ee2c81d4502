/** Names a tensor in this thread's native table. Never 0, and never used twice. */
export type TensorId = number;
/** This is a row of the core's dtype table. */
export type DTypeIndex = number;
