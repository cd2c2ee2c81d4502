import { dirname } from "node:path";
import { TensorspanError } from "../../errors.js";
import { runJob } from "../../job.js";
import { addon } from "../../native/addon.js";
import type { IndexBox, ReadMode } from "../../native/checkpoint.js";
import { dispose } from "../../tensor/index.js";
import { collectBuffersIfDue, type Scope } from "../../tensor/internal.js";
import { checkLoadOptions, type LoadOptions, openIndex, readAll } from "../read.js";
import { statOf } from "./changes.js";
import { doubtAbout, keyOf, type State } from "./doubts.js";

/** Loads each version of one checkpoint at most once. */
export class Versions<T> {
  readonly #path: string;
  readonly #options: LoadOptions;
  readonly #flags: [verify: boolean, mode: ReadMode];
  /** The state that was opened last, and the one that was loaded last. */
  #seen: State | undefined;
  #loaded: State | undefined;
  #fingerprint: string | undefined;

  constructor(path: string, options: LoadOptions) {
    this.#path = path;
    this.#options = options;
    this.#flags = checkLoadOptions(options, true);
  }

  /** The paths whose change may mean a new version. */
  get paths(): string[] {
    return [...new Set([this.#path, ...(this.#seen?.files ?? []).map((file) => file.path)])];
  }

  /** Gives nothing if the checkpoint is what it was last time. Throws if it is missing, damaged or unfinished. */
  async loadIfNew(scope: Scope | undefined): Promise<{ value: T } | undefined> {
    const { signal } = this.#options;
    const { index, header } = await openIndex(this.#path, false, signal);
    let state: State | undefined;
    try {
      state = await this.#stateIfNew(index);
    } finally {
      if (!state) addon.indexClose(index);
    }
    if (!state) return undefined;

    collectBuffersIfDue();
    // Both run at once, since a trainer that writes in place leaves only so long before its next save.
    const [fingerprint, loaded] = await Promise.allSettled([
      runJob(() => addon.indexFingerprint(index), { signal }),
      readAll<T>(index, header, this.#flags, this.#options, scope),
    ]);
    if (loaded.status === "rejected") throw loaded.reason;
    if (fingerprint.status === "rejected") {
      dispose(loaded.value);
      throw fingerprint.reason;
    }
    const isNew = fingerprint.value !== this.#fingerprint;
    this.#loaded = state;
    this.#fingerprint = fingerprint.value;
    if (!isNew) dispose(loaded.value);
    return isNew ? { value: loaded.value } : undefined;
  }

  async #stateIfNew(index: IndexBox): Promise<State | undefined> {
    const { files, hasChecksums } = await runJob(() => addon.indexFiles(index), { signal: this.#options.signal });
    const key = keyOf(files);
    if (this.#loaded && key === keyOf(this.#loaded.files)) return undefined;
    const seenAt = this.#seen && key === keyOf(this.#seen.files) ? this.#seen.seenAt : Date.now();
    const folder = await statOf(dirname(files[0].path));
    const state = (this.#seen = { files, folder: folder?.ino, seenAt });
    const doubt = doubtAbout(state, this.#loaded, hasChecksums && this.#flags[0]);
    if (doubt) throw new TensorspanError("ERR_FORMAT", `Cannot read ${this.#path} yet: ${doubt.reason}.`);
    return state;
  }
}
