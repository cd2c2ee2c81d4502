import type { Interpreter } from "../../environment/discover.js";
import { checkAddon } from "./addon.js";
import { type Check, skipped } from "./check.js";
import { checkGpu } from "./gpu.js";
import { checkLimits, checkSharedMemory } from "./memory.js";
import { checkExtension, checkInterpreter, checkPackages } from "./python.js";

async function* checkCalls(interpreter: Interpreter, hasTorch: boolean): AsyncIterable<Check> {
  const { checkWorker, checkZeroCopy } = await import("./zero-copy.js");
  const [worker, py] = await checkWorker();
  try {
    yield worker;
    yield py ? await checkZeroCopy(py, "numpy", interpreter) : skipped("numpy", "a worker");
    if (!hasTorch) yield { id: "torch", status: "absent", message: "Not installed." };
    else yield py ? await checkZeroCopy(py, "torch", interpreter) : skipped("torch", "a worker");
  } finally {
    await py?.close();
  }
}

/** Always the same ids in the same order, each as soon as it is known. */
export async function* runChecks(): AsyncIterable<Check> {
  const [interpreterCheck, interpreter] = await checkInterpreter();
  yield interpreterCheck;
  const [packages, optional] = interpreter ? await checkPackages(interpreter) : [skipped("packages", "Python")];
  yield packages;
  yield optional ?? skipped("optional", "Python");
  const extension = interpreter ? await checkExtension(interpreter) : skipped("extension", "Python");
  yield extension;

  const [addon, system] = await checkAddon();
  yield addon;
  const memory = system ? await checkSharedMemory(system) : skipped("shared-memory", "the addon");
  yield memory;
  yield system ? checkLimits(system) : skipped("limits", "the addon");

  if (interpreter && [packages, extension, memory].every(({ status }) => status === "ok")) {
    yield* checkCalls(interpreter, Boolean(optional?.details?.torch));
  } else {
    yield skipped("worker", "the fixes above");
    yield skipped("numpy", "a worker");
    yield skipped("torch", "a worker");
  }
  yield addon.status === "ok" ? await checkGpu() : skipped("gpu", "the addon");
}
