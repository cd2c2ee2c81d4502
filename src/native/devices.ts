import type { TensorId } from "./ids.js";
import type { JobId } from "./jobs.js";

/** This is a GPU's ordinal, or -1 for the host. */
export type DeviceIndex = number;

export interface DeviceAddon {
  /** Loads the driver. `driverVersion` is 0 without one, and `reason` says why there are no devices. */
  deviceSurvey(): {
    driverVersion: number;
    devices: { name: string; uuid: Buffer; totalBytes: number }[];
    reason: string;
  };
  /** Checks the spelling, and loads no driver. */
  deviceParse(name: string): DeviceIndex;
  /** Gives a contiguous, counted copy, from any device to any. */
  tensorCopy(id: TensorId, device: DeviceIndex): TensorId;
  tensorCopyJob(id: TensorId, device: DeviceIndex): JobId<TensorId>;
}
