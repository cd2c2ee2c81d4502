import type { Feature, SystemAddon } from "../../native/system.js";
import { type Check, problemFrom, SETUP } from "./check.js";
import { probe } from "./probe.js";

const LOAD = "import(process.argv[1]).catch((error) => { console.error(error.message); process.exitCode = 1; })";

const COST_OF_LACKING: Record<string, string> = {
  memfd: "shared memory comes from shm_open",
  pageRelease: "free memory goes back to the system only a whole segment at a time",
  rangeLocks: "a block is never reused if a process ends after passing it on or forking with it",
  importRedirection: "PyTorch's results are copied once",
  unnamedFiles: "a killed save leaves a hidden file until the next save",
  memoryAccounting: "a pool's maxMemory is refused",
  coreAffinity: "kernels use all of the machine's cores by default",
  processInspection:
    "preload finds only the threads and files that Python itself has started or opened, and its template keeps more memory",
  stopDetection: "a pool finds a stopped worker only through its calls",
  writerDetection: "watch tells a complete file by its content alone",
} satisfies Record<Feature, string>;

function describeFeatures(features: Record<Feature, boolean>): string {
  const missing = Object.entries(features).filter(([, isPresent]) => !isPresent);
  if (missing.length === 0) return " The system has every optional feature.";
  return missing.map(([name]) => `\nWithout ${name}, ${COST_OF_LACKING[name]}.`).join("");
}

/** Nothing may import the addon until this check has passed. It then also gives the addon's view of the system. */
export async function checkAddon(): Promise<[Check, SystemAddon?]> {
  const id = "addon";
  const loaded = await probe([process.execPath, "-e", LOAD, new URL("../../index.js", import.meta.url).href]);
  if (!loaded.ok) {
    const { reason } = loaded;
    return [problemFrom(id, reason.includes("\n") ? reason : `The native addon does not load: ${reason}`, SETUP)];
  }
  const { capabilities } = await import("../../tensor/compute/capabilities.js");
  const { addon } = await import("../../native/addon.js");
  const features = addon.systemFeatures();
  const { instructionSet, threads } = capabilities();
  const platform = `${process.platform}-${process.arch}`;
  const node = process.versions.node;
  const message = `Loads in Node ${node} on ${platform}. Kernels: ${instructionSet}, threads: ${threads}.`;
  const details = { node, platform, instructionSet, threads, features };
  return [{ id, status: "ok", message: message + describeFeatures(features), details }, addon];
}
