import { types } from "node:util";
import { describe, invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import type { Device } from "../tensor/index.js";
import { isAttributes } from "../tensor/internal.js";
import { pack } from "../values/msgpack.js";
import { Tag } from "../protocol.js";
import type { Wire } from "../values/tags.js";

type DeviceMap = Readonly<Record<string, string>> | ReadonlyMap<string, string>;

export interface DeviceOptions {
  /** Where every dense tensor goes, whatever `mapLocation` says. Sparse, quantized and raw ones stay on the CPU. */
  device?: Device | undefined;
  /** Where the tensors that were saved on each device go. One that gets no answer stays on its saved device. */
  mapLocation?: string | DeviceMap | ((saved: string) => string | undefined) | undefined;
}

export const DEVICE_OPTIONS = ["device", "mapLocation"];

const DEVICE = /^(?:cpu|cuda(?::\d+)?)$/;

function isDevice(name: unknown): name is string {
  return typeof name === "string" && DEVICE.test(name);
}

export function checkDeviceOptions({ device, mapLocation }: DeviceOptions): void {
  if (device !== undefined && !isDevice(device)) throw invalidArgument("device", '"cpu", "cuda" or "cuda:N"', device);
  if (!["undefined", "string", "function"].includes(typeof mapLocation) && !isAttributes(mapLocation)) {
    throw invalidArgument("mapLocation", "a device, a map or a function", mapLocation);
  }
}

function locate(mapLocation: NonNullable<DeviceOptions["mapLocation"]>, saved: string): unknown {
  if (typeof mapLocation === "string") return mapLocation;
  if (typeof mapLocation === "function") return mapLocation(saved);
  return (types.isMap(mapLocation) ? mapLocation : new Map(Object.entries(mapLocation))).get(saved);
}

/** Where the options send tensors, as the core's `Placement` takes it. */
export function packPlacement({ device, mapLocation }: DeviceOptions, savedDevices: () => Iterable<string>): Buffer {
  if (device !== undefined || mapLocation === undefined) return pack(device ?? "cpu");
  const targets: Wire[] = [Tag.dict];
  for (const saved of savedDevices()) {
    const target = locate(mapLocation, saved) ?? saved;
    if (!isDevice(target)) {
      throw new TensorspanError(
        "ERR_UNSUPPORTED",
        `mapLocation puts the tensors saved on ${describe(saved)} on ${describe(target)}, ` +
          'but the devices are "cpu", "cuda" and "cuda:N".',
      );
    }
    targets.push(saved, target);
  }
  return pack(targets);
}
