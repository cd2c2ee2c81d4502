import { invalidArgument } from "../../arguments.js";
import { addon } from "../../native/addon.js";
import { type Device, deviceName } from "../device.js";

export interface Gpu {
  device: Device;
  name: string;
  /** As `nvidia-smi -L` prints it. Unlike `device`, it is the same in every process. */
  uuid: string;
  totalBytes: number;
}

export interface Capabilities {
  /** Whether tensors can live on a CUDA device. */
  cuda: boolean;
  /** The newest CUDA that the driver supports, such as `"12.4"`. Null without a driver. */
  cudaVersion: string | null;
  /** Why `cuda` is false, as a sentence. Null when it is true. */
  cudaReason: string | null;
  gpus: Gpu[];
  /** Whether `matmul` calls a BLAS library, instead of tensorspan's own kernels. */
  blas: boolean;
  /** The best that the processor has, or a lower one that `TENSORSPAN_ISA` names. */
  instructionSet: "portable" | "avx2" | "avx512";
  /** How many threads an operation may use, the caller's included. */
  threads: number;
}

function formatUuid(bytes: Buffer): string {
  return bytes.toString("hex").replace(/(.{8})(.{4})(.{4})(.{4})/, "GPU-$1-$2-$3-$4-");
}

/**
 * What operations run on in this process. The first call loads the CUDA driver, if there is one.
 *
 * @example
 * const device = capabilities().cuda ? "cuda:0" : "cpu";
 */
export function capabilities(): Capabilities {
  const { driverVersion, devices, reason } = addon.deviceSurvey();
  return {
    cuda: devices.length > 0,
    cudaVersion: driverVersion === 0 ? null : `${Math.floor(driverVersion / 1000)}.${(driverVersion % 1000) / 10}`,
    cudaReason: reason || null,
    gpus: devices.map(({ name, uuid, totalBytes }, index) => ({
      device: deviceName(index),
      name,
      uuid: formatUuid(uuid),
      totalBytes,
    })),
    blas: false,
    instructionSet: addon.instructionSet(),
    threads: addon.threadCount(),
  };
}

/**
 * Sets how many threads an operation may use, for the whole process. It starts as the number of cores that the process
 * may use. No result depends on it.
 *
 * @example
 * setThreads(1); // leaves the other cores to Python
 */
export function setThreads(count: number): void {
  if (!Number.isInteger(count) || count < 1 || count > addon.maxThreads) {
    throw invalidArgument("the number of threads", `an integer from 1 to ${addon.maxThreads}`, count);
  }
  addon.setThreadCount(count);
}
