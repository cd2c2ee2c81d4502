/** What only some systems can do. native/core/os/features.h says what the lack of each one costs. */
export type Feature =
  | "memfd"
  | "pageRelease"
  | "rangeLocks"
  | "importRedirection"
  | "unnamedFiles"
  | "memoryAccounting"
  | "coreAffinity"
  | "processInspection"
  | "stopDetection"
  | "writerDetection";

/** Each is null where this process has no such limit. All but `openFiles` are in bytes. */
export type SystemLimits = Record<"cgroupMemory" | "openFiles" | "addressSpace" | "fileSize", number | null>;

export interface SystemAddon {
  systemFeatures(): Record<Feature, boolean>;
  systemLimits(): SystemLimits;
  /** All the bytes that a process has resident. Null once it has ended, and without `memoryAccounting`. */
  residentMemoryOf(pid: number): number | null;
  /** The bytes that a process has written and no other maps. It is null when the above is, and is slower to get. */
  exclusiveMemoryOf(pid: number): number | null;
  /** A page's bytes for each page fault that a process has had. It is null when the above are. */
  faultedMemoryOf(pid: number): number | null;
  /** Whether a signal such as SIGSTOP has stopped a process. False without `stopDetection`. */
  isProcessStopped(pid: number): boolean;
}
