import { type Check, problemFrom, SETUP } from "./check.js";
import { probe } from "./probe.js";

const LOAD = "import(process.argv[1]).catch((error) => { console.error(error.message); process.exitCode = 1; })";

/** Until this has passed, nothing may import the addon. */
export async function checkAddon(): Promise<Check> {
  const id = "addon";
  const loaded = await probe([process.execPath, "-e", LOAD, new URL("../../index.js", import.meta.url).href]);
  if (!loaded.ok) {
    const { reason } = loaded;
    return problemFrom(id, reason.includes("\n") ? reason : `The native addon does not load: ${reason}`, SETUP);
  }
  const { capabilities } = await import("../../tensor/compute/capabilities.js");
  const { instructionSet, threads } = capabilities();
  const platform = `${process.platform}-${process.arch}`;
  const node = process.versions.node;
  const message = `Loads in Node ${node} on ${platform}. Kernels: ${instructionSet}, threads: ${threads}.`;
  return { id, status: "ok", message, details: { node, platform, instructionSet, threads } };
}
