import type { WorkerSource } from "../pool/settings.js";
import type { SpawnOptions } from "../worker/spawn-options.js";
import { RayDriver } from "./driver.js";
import type { RayOptions } from "./options.js";

/** Gives a pool actors on a Ray cluster. `variablesOf` returns the environment variables for each slot's actor. */
export function rayWorkerSource(
  size: number,
  ray: RayOptions,
  options: SpawnOptions,
  variablesOf: (index: number) => Record<string, string>,
): WorkerSource {
  const driver = new RayDriver(size, ray, options);
  return {
    start: (index) => driver.start(variablesOf(index)),
    copier: { offer: "tensorspan._ray.moves:offer", take: "tensorspan._ray.moves:take" },
    refresh: () => driver.refresh(),
    hasRoom: () => driver.hasRoom(),
    checkSize: (wanted) => driver.checkSize(wanted),
    interrupt: () => driver.interrupt(),
    close: () => driver.close(),
  };
}
