import { checkFlag, checkOptions, invalidArgument } from "../arguments.js";

export interface RayOptions {
  /** The head's `"host:port"`, `"auto"` for a cluster that runs here, or `"local"` to start one. The default is `RAY_ADDRESS`, else `"auto"`. */
  address?: string | undefined;
  /** What each worker reserves, by Ray's names: `CPU`, `GPU`, `memory` in bytes, and the cluster's own. `CPU` is 1 unless given. */
  resources?: Readonly<Record<string, number>> | undefined;
  /** More fields for Ray's runtime environment, such as `pip` and `excludes`. */
  runtimeEnv?: Readonly<Record<string, unknown>> | undefined;
  /** For a cluster that grows on demand: waits up to `startTimeout` for resources that its nodes lack now. */
  waitForNodes?: boolean | undefined;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

export function checkRayOptions(options: RayOptions): void {
  checkOptions("ray", options, ["address", "resources", "runtimeEnv", "waitForNodes"]);
  const { address = "auto", resources = {}, runtimeEnv = {} } = options;
  if (typeof address !== "string" || address === "") {
    throw invalidArgument("ray.address", '"host:port", "auto" or "local"', address);
  }
  if (!isRecord(resources)) throw invalidArgument("ray.resources", "an object such as { CPU: 2, GPU: 1 }", resources);
  for (const [name, amount] of Object.entries(resources)) {
    if (!Number.isFinite(amount) || amount < 0) {
      throw invalidArgument(`ray.resources.${name}`, "a number of at least 0", amount);
    }
  }
  if (!isRecord(runtimeEnv) || "working_dir" in runtimeEnv) {
    throw invalidArgument("ray.runtimeEnv", "an object with no working_dir, which is the option cwd", runtimeEnv);
  }
  checkFlag("ray.waitForNodes", options.waitForNodes, false);
}
