import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { type JobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import type { DeviceIndex } from "../native/devices.js";
import type { TensorId } from "../native/ids.js";

/** Where a tensor's memory is. `"cuda"` means `"cuda:0"`. */
export type Device = "cpu" | "cuda" | `cuda:${number}`;

export const HOST: DeviceIndex = -1;

export function parseDevice(device: unknown = "cpu"): DeviceIndex {
  if (device === "cpu") return HOST;
  if (typeof device !== "string") throw invalidArgument("device", '"cpu", "cuda" or one like "cuda:0"', device);
  return addon.deviceParse(device);
}

export function deviceName(device: DeviceIndex): Device {
  return device === HOST ? "cpu" : `cuda:${device}`;
}

/** Takes over `id`, a tensor on the host that has no owner yet. */
export function place(id: TensorId, device: DeviceIndex): TensorId {
  if (device === HOST) return id;
  try {
    return addon.tensorCopy(id, device);
  } finally {
    addon.tensorRelease(id);
  }
}

/** Copies off the event loop, with its own reference to the source. `take` is `runJob`'s. */
export async function copyAsync<T>(
  id: TensorId,
  device: DeviceIndex,
  options: JobOptions,
  take: (copy: TensorId) => T,
): Promise<T> {
  const source = addon.tensorRetain(id);
  const attempt = (): Promise<T> => runJob(() => addon.tensorCopyJob(source, device), options, take);
  try {
    return await attempt();
  } catch (error) {
    if (!(error instanceof TensorspanError) || error.code !== "ERR_OUT_OF_MEMORY") throw error;
    // Memory may only be short because of tensors that nobody can reach any more.
    addon.collectNow();
    return await attempt();
  } finally {
    addon.tensorRelease(source);
  }
}
