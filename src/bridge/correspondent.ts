import type { Callbacks } from "./callbacks.js";
import type { Caller } from "./reference.js";

/** The part of a session that the references in its messages belong to. */
export interface Correspondent extends Pick<Caller, "release"> {
  readonly caller: Caller;
  readonly callbacks: Callbacks;
}
