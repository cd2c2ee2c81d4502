import { type Caller, Reference } from "../bridge/reference.js";

/** A module that belongs to no one worker. Each imports it when it first gets a call that needs it. */
export class PoolModule extends Reference {
  /** A name or a path, as `"@import"` takes it. */
  readonly name: string;

  constructor(pool: Caller, name: string, sample: Reference) {
    super(pool, 0, sample.label, sample.iterability);
    this.name = name;
  }
}
