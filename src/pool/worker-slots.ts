import type { EndReason } from "../bridge/calls/errors.js";
import { TensorspanError } from "../errors.js";
import type { Dispatcher } from "./dispatcher.js";
import type { ReplacementCause } from "./events.js";
import { Mutex } from "../mutex.js";
import { Slot } from "./pool-call.js";
import type { PoolWorker } from "./pool-worker.js";
import { Recycler } from "./recycling.js";
import type { PoolSettings } from "./settings.js";
import { type GroupHost, SlotGroup } from "./slot-group.js";
import { WorkerStarter } from "./worker-starter.js";

function newSlots(from: number, to: number): Slot[] {
  return Array.from({ length: to - from }, (_, offset) => new Slot(from + offset));
}

/** A pool's slots: it fills them, changes their number, and has their workers replaced. */
export class WorkerSlots implements GroupHost {
  readonly settings: PoolSettings;
  readonly dispatcher: Dispatcher;
  readonly starter: WorkerStarter;
  restarts = 0;
  recycles = 0;
  readonly #slots: Slot[];
  readonly #groups: SlotGroup[] = [];
  /** Reloads and resizes take turns. */
  readonly #changes = new Mutex();
  /** The pool has one successor starting at a time, which bounds its memory. */
  readonly #overlaps = new Mutex();
  readonly #recycler = new Recycler(this, this.#overlaps);
  /** A reload that has not begun. It serves every request that is made until it does. */
  #nextReload: Promise<void> | undefined;
  #lastAbandonment: EndReason | undefined;

  constructor(settings: PoolSettings, dispatcher: Dispatcher) {
    this.settings = settings;
    this.dispatcher = dispatcher;
    this.starter = new WorkerStarter(settings, dispatcher);
    this.#slots = dispatcher.scheduler.slots;
  }

  get size(): number {
    return this.#slots.length;
  }

  /** Every worker that has a process, by index and then by age. */
  get workers(): PoolWorker[] {
    return [...this.starter.workers].toSorted((a, b) => a.slot.index - b.slot.index);
  }

  /** Adds slots up to `size`, once all their workers are ready. When one fails to start, none is added. */
  grow(size: number): Promise<void> {
    const slots = newSlots(this.size, size);
    const install = (workers: PoolWorker[], startTime: number): void => {
      this.#slots.push(...slots);
      for (const members of this.settings.restart === "all" ? [workers] : workers.map((worker) => [worker])) {
        const group = new SlotGroup(
          members.map(({ slot }) => slot),
          this,
        );
        this.#groups.push(group);
        group.install(members, startTime);
      }
    };
    return this.starter.start({ slots, size, isReload: false, install });
  }

  reload(keepsReplays: boolean): Promise<void> {
    this.#checkMayChange("reload()");
    if (!keepsReplays) return this.#change("reload()", () => this.starter.replays.dropDuring(() => this.#reloadAll()));
    return (this.#nextReload ??= this.#change("reload()", () => {
      this.#nextReload = undefined;
      return this.#reloadAll();
    }));
  }

  resize(size: number): Promise<void> {
    this.#checkMayChange("resize()");
    return this.#change("resize()", async () => {
      if (size === this.size) return;
      if (size > this.size) await this.settings.source.checkSize?.(size);
      // The members of a process group must all know its size, so all start anew.
      if (this.settings.restart === "all") await this.#groups[0]!.endAndStart("resize", { size });
      else await (size > this.size ? this.grow(size) : this.#shrink(size));
    });
  }

  adopt(group: SlotGroup, worker: PoolWorker, cause: ReplacementCause | undefined): void {
    if (cause === "recycle") this.recycles++;
    this.#recycler.watch(group, worker);
  }

  replaceSlots(size: number): Slot[] {
    const slots = newSlots(0, size);
    for (const slot of this.#slots.splice(0, this.size, ...slots)) slot.remove();
    return slots;
  }

  noteAbandoned(reason: EndReason): void {
    this.#lastAbandonment = reason;
    if (!this.#slots.every(({ endReason }) => endReason)) return;
    this.dispatcher.outage = reason;
    this.dispatcher.failAll(reason);
  }

  #checkMayChange(name: string): void {
    const { endReason } = this.dispatcher;
    if (endReason) throw endReason(name, false);
    if (!this.dispatcher.enclosingCallback()) return;
    const problem = `${name} cannot run inside a callback or a py.with block of the same pool`;
    throw new TensorspanError("ERR_UNSUPPORTED", `${problem}, since it would wait for the call that waits for it.`);
  }

  /** A change that the pool's closing cuts short rejects as a call would. */
  async #change(name: string, task: () => Promise<void>): Promise<void> {
    try {
      await this.dispatcher.keepingNodeAlive(this.#changes.run(task));
    } catch (error) {
      throw this.starter.isStopped ? this.dispatcher.endReason!(name, true) : error;
    }
  }

  async #reloadAll(): Promise<void> {
    await this.settings.source.refresh?.();
    for (const group of this.#groups) await this.#overlaps.run(() => this.#reloadGroup(group));
  }

  async #reloadGroup(group: SlotGroup): Promise<void> {
    const { overlap, source } = this.settings;
    if (overlap && (await source.hasRoom?.()) !== false) await group.overlap("reload");
    else await group.endAndStart("reload");
  }

  async #shrink(size: number): Promise<void> {
    const groups = this.#groups.splice(size);
    for (const slot of this.#slots.splice(size)) {
      if (slot.worker?.isServing) slot.worker.takeOverSlotQueue();
      slot.remove();
    }
    if (this.#lastAbandonment) this.noteAbandoned(this.#lastAbandonment);
    await Promise.all(groups.map((group) => group.remove()));
  }
}
