import { readFileSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { ancestors } from "../../environment/discover.js";
import { messageOf } from "../../errors.js";
import { formatBytes } from "../text.js";
import type { Check } from "./check.js";

const MiB = 2 ** 20;
const TRIAL_BYTES = 16 * MiB;
/** Below these, a model of ordinary size or a few workers will not fit. */
const LITTLE_MEMORY = 512 * MiB;
const FEW_FILES = 256;

/** Null where there is no limit, or none can be read. */
type Limits = Record<"devShmFree" | "cgroupMemory" | "openFiles" | "addressSpace" | "fileSize", number | null>;

function textOf(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function freeInDevShm(): number | null {
  try {
    const { bavail, bsize } = statfsSync("/dev/shm");
    return bavail * bsize;
  } catch {
    return null;
  }
}

/** The lowest limit from this process's group up. Version 1 of cgroups writes "none" as a number near 2^63. */
function cgroupMemory(): number | null {
  const files = [...textOf("/proc/self/cgroup").matchAll(/^\d+:(|memory):(\/.*)$/gm)].flatMap(([, controller, group]) =>
    ancestors(group!).map((each) =>
      join("/sys/fs/cgroup", controller!, each, controller ? "memory.limit_in_bytes" : "memory.max"),
    ),
  );
  const limits = files.map((file) => Number.parseInt(textOf(file), 10)).filter(Number.isSafeInteger);
  return limits.length > 0 ? Math.min(...limits) : null;
}

function readLimits(): Limits {
  const table = textOf("/proc/self/limits");
  const soft = (name: string): number | null => {
    const digits = new RegExp(`^Max ${name} +(\\d+)`, "m").exec(table)?.[1];
    return digits === undefined ? null : Number(digits);
  };
  return {
    devShmFree: freeInDevShm(),
    cgroupMemory: cgroupMemory(),
    openFiles: soft("open files"),
    addressSpace: soft("address space"),
    fileSize: soft("file size"),
  };
}

function backing(): string {
  return process.env.TENSORSPAN_SHM || "memfd";
}

const MORE_SHM = "Unset TENSORSPAN_SHM, or enlarge /dev/shm (in Docker, with --shm-size).";
const NO_FILE_SIZE = "Shared memory counts as a file, so lift the limit on their size: ulimit -f unlimited";
const NO_ADDRESS_SPACE = "Segments and checkpoints are mapped whole, so lift the limit: ulimit -v unlimited";

function fixForAllocation(): string {
  const { fileSize, addressSpace } = readLimits();
  if (!["memfd", "shm"].includes(backing())) return "Unset TENSORSPAN_SHM.";
  if (fileSize !== null) return NO_FILE_SIZE;
  if (addressSpace !== null) return NO_ADDRESS_SPACE;
  return backing() === "shm" ? MORE_SHM : "Free some memory or, if memfd_create is forbidden, set TENSORSPAN_SHM=shm.";
}

export async function checkSharedMemory(): Promise<Check> {
  const { ones, scope } = await import("../../tensor/index.js");
  const check = { id: "shared-memory", details: { backing: backing() } };
  try {
    const sum = scope(() => ones([TRIAL_BYTES], { dtype: "uint8" }).sum().item());
    if (sum !== BigInt(TRIAL_BYTES)) throw new Error("Shared memory does not hold what was written to it.");
  } catch (error) {
    return { ...check, status: "problem", message: messageOf(error), fix: fixForAllocation() };
  }
  const source = backing() === "shm" ? "/dev/shm" : "memfd, which /dev/shm does not limit";
  return { ...check, status: "ok", message: `Wrote and read ${formatBytes(TRIAL_BYTES)}, from ${source}.` };
}

export function checkLimits(): Check {
  const details = readLimits();
  const { devShmFree, cgroupMemory: memory, openFiles, addressSpace, fileSize } = details;
  const facts = [
    devShmFree === null ? "no /dev/shm" : `${formatBytes(devShmFree)} free in /dev/shm`,
    memory === null ? "no cgroup limit on memory" : `cgroup memory ${formatBytes(memory)}`,
    openFiles !== null && `ulimit -n ${openFiles}`,
    addressSpace !== null && `ulimit -v ${formatBytes(addressSpace)}`,
    fileSize !== null && `ulimit -f ${formatBytes(fileSize)}`,
  ];
  const fixes = [
    backing() === "shm" && (devShmFree ?? 0) < LITTLE_MEMORY && MORE_SHM,
    (memory ?? Infinity) < LITTLE_MEMORY && "Shared memory counts toward the cgroup's: raise it (in Docker, --memory).",
    (openFiles ?? Infinity) < FEW_FILES && "Workers and mapped files hold descriptors, so allow more: ulimit -n 4096",
    addressSpace !== null && NO_ADDRESS_SPACE,
    fileSize !== null && NO_FILE_SIZE,
  ].filter(Boolean);
  const check = { id: "limits", message: facts.filter(Boolean).join(", "), details };
  return fixes.length === 0 ? { ...check, status: "ok" } : { ...check, status: "warning", fix: fixes.join("\n") };
}
