import { type Caller, Reference } from "../bridge/handles/reference.js";

/** A module that belongs to no one worker. Each worker imports it by name. */
export class PoolModule extends Reference {
  /** The module's name or path, as `"@import"` takes it. */
  readonly name: string;

  constructor(pool: Caller, name: string, sample: Reference) {
    super(pool, 0, sample.label, sample.iterability);
    this.name = name;
  }

  override get isInEveryWorker(): boolean {
    return true;
  }
}
