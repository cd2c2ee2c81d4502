import { findPython } from "../harness/packages.js";
import { pythonContender } from "../harness/python-contender.js";
import type { Contender } from "../harness/types.js";
import type { History } from "./contenders/history.js";
import { type Files, type Kind, MEGA, ZTENSOR_1, ZTENSOR_2 } from "./files.js";
import { type Job, pythonFile } from "./job.js";

/** The classes of python/libraries.py, each with its name in tables and its environment. */
const LIBRARIES = {
  Tensorspan: ["tensorspan (Python)"],
  TensorspanTorch: ["tensorspan (PyTorch)"],
  SafetensorsNumpy: ["safetensors (NumPy)"],
  SafetensorsTorch: ["safetensors (PyTorch)"],
  Torch: ["torch.load"],
  ZTensor2: ["ztensor 2.1.2", ZTENSOR_2],
  ZTensor1: ["ztensor 1.2.3", ZTENSOR_1],
  Megatensors: ["megatensors", MEGA],
  Tensorplay: ["tensorplay", MEGA],
} as const;
export type Library = keyof typeof LIBRARIES;

/** A job, the file that it needs, and what tells its contenders from others of the same library. */
export interface Entry {
  job: Job;
  files: Files;
  needs: Kind;
  label?: string;
}

/** Adds to a contender what its entry decides: its full name, and the making of its file. */
function complete(contender: Contender, { job, files, needs, label }: Entry): Contender {
  const name = [contender.name, label, job.threads && "threads"].filter(Boolean).join(", ");
  return { ...contender, name, prepare: () => files.make(needs) };
}

export async function inPython(library: Library, entry: Entry): Promise<Contender> {
  const [name, packages] = LIBRARIES[library];
  const args = [JSON.stringify({ ...entry.job, library })];
  return complete(pythonContender(name, await findPython(packages), pythonFile("player.py"), args), entry);
}

export function withHistory(when: History["when"], inner: Contender): Contender {
  const input: History = { when, module: inner.module.href, input: inner.input };
  return { ...inner, module: new URL("contenders/history.ts", import.meta.url), input };
}

export async function ours(entry: Entry): Promise<Contender[]> {
  const module = new URL("contenders/tensorspan.ts", import.meta.url);
  return [
    complete({ name: "tensorspan (TypeScript)", module, input: entry.job }, entry),
    await inPython("Tensorspan", entry),
  ];
}
