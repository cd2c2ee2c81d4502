/** This is what native/node/collector.cpp exports. Its header has the rules. */
export interface CollectorAddon {
  setGarbageCollector(collect: (isFull: boolean) => void): void;
  setBacklogListener(listener: () => void): void;
  /** Frees up to `count` tensors that a collection has found dead, and returns whether more are waiting. */
  freeBacklog(count: number): boolean;
  /** Runs the minor collection that `tensorReleaseLeavingBuffer` asked for, unless a new tensor has. */
  collectIfDue(): void;
  /** Returns whether a later call could free more. */
  collectAtRest(): boolean;
  /** Runs a full collection, and frees the tensors and buffers that nothing can reach. */
  collectNow(): void;
}
