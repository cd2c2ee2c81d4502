import { statfsSync } from "node:fs";
import { messageOf } from "../../errors.js";
import type { SystemAddon } from "../../native/system.js";
import { formatBytes } from "../text.js";
import type { Check } from "./check.js";

const MiB = 2 ** 20;
const TRIAL_BYTES = 16 * MiB;
/** Below these, a model of ordinary size or a few workers will not fit. */
const LITTLE_MEMORY = 512 * MiB;
const FEW_FILES = 256;

function freeInDevShm(): number | null {
  try {
    const { bavail, bsize } = statfsSync("/dev/shm");
    return bavail * bsize;
  } catch {
    return null;
  }
}

function backingOf(system: SystemAddon): string {
  return process.env.TENSORSPAN_SHM || (system.systemFeatures().memfd ? "memfd" : "shm");
}

function fixForSmallShm(system: SystemAddon): string {
  const start = system.systemFeatures().memfd ? "Unset TENSORSPAN_SHM, or enlarge" : "Enlarge";
  return `${start} /dev/shm (in Docker, with --shm-size).`;
}

const NO_FILE_SIZE = "Shared memory counts as a file, so lift the limit on their size: ulimit -f unlimited";
const NO_ADDRESS_SPACE = "Segments and checkpoints are mapped whole, so lift the limit: ulimit -v unlimited";

function fixForAllocation(system: SystemAddon): string {
  const { fileSize, addressSpace } = system.systemLimits();
  const backing = backingOf(system);
  if (backing !== "shm" && !(backing === "memfd" && system.systemFeatures().memfd)) return "Unset TENSORSPAN_SHM.";
  if (fileSize !== null) return NO_FILE_SIZE;
  if (addressSpace !== null) return NO_ADDRESS_SPACE;
  if (backing === "shm") return fixForSmallShm(system);
  return "Free some memory or, if memfd_create is forbidden, set TENSORSPAN_SHM=shm.";
}

export async function checkSharedMemory(system: SystemAddon): Promise<Check> {
  const { ones, scope } = await import("../../tensor/index.js");
  const check = { id: "shared-memory", details: { backing: backingOf(system) } };
  try {
    const sum = scope(() => ones([TRIAL_BYTES], { dtype: "uint8" }).sum().item());
    if (sum !== BigInt(TRIAL_BYTES)) throw new Error("Shared memory does not hold what was written to it.");
  } catch (error) {
    return { ...check, status: "problem", message: messageOf(error), fix: fixForAllocation(system) };
  }
  const source = backingOf(system) === "shm" ? "/dev/shm" : "memfd, which /dev/shm does not limit";
  return { ...check, status: "ok", message: `Wrote and read ${formatBytes(TRIAL_BYTES)}, from ${source}.` };
}

export function checkLimits(system: SystemAddon): Check {
  const details = { devShmFree: freeInDevShm(), ...system.systemLimits() };
  const { devShmFree, cgroupMemory: memory, openFiles, addressSpace, fileSize } = details;
  const facts = [
    devShmFree === null ? "no /dev/shm" : `${formatBytes(devShmFree)} free in /dev/shm`,
    memory === null ? "no cgroup limit on memory" : `cgroup memory ${formatBytes(memory)}`,
    openFiles !== null && `ulimit -n ${openFiles}`,
    addressSpace !== null && `ulimit -v ${formatBytes(addressSpace)}`,
    fileSize !== null && `ulimit -f ${formatBytes(fileSize)}`,
  ];
  const fixes = [
    backingOf(system) === "shm" && (devShmFree ?? 0) < LITTLE_MEMORY && fixForSmallShm(system),
    (memory ?? Infinity) < LITTLE_MEMORY && "Shared memory counts toward the cgroup's: raise it (in Docker, --memory).",
    (openFiles ?? Infinity) < FEW_FILES && "Workers and mapped files hold descriptors, so allow more: ulimit -n 4096",
    addressSpace !== null && NO_ADDRESS_SPACE,
    fileSize !== null && NO_FILE_SIZE,
  ].filter(Boolean);
  const check = { id: "limits", message: facts.filter(Boolean).join(", "), details };
  return fixes.length === 0 ? { ...check, status: "ok" } : { ...check, status: "warning", fix: fixes.join("\n") };
}
