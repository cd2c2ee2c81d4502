import { startPythonShell } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { Frames } from "../frames.js";
import { pythonFile, serverArguments, type Workload } from "../workload.js";

export default function open(workload: Workload): Trial {
  const shell = startPythonShell(workload.python, pythonFile("frames.py"), "binary", serverArguments(workload));
  const frames = new Frames(workload);
  shell.stdout.on("data", (chunk: Buffer) => frames.advance(chunk.copy(frames.space())));
  shell.stdout.on("close", () => frames.ended());
  return frames.trial(shell.stdin);
}
