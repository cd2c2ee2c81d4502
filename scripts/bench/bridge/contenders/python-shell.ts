import type { Readable, Writable } from "node:stream";
import { requirePeer } from "../../harness/peer.js";
import type { Trial } from "../../harness/types.js";
import { Frames } from "../frames.js";
import { pythonFile, serverArguments, type Workload } from "../workload.js";

interface Library {
  PythonShell: new (script: string, options: object) => { stdin: Writable; stdout: Readable; stderr: Readable };
}

export default function open(workload: Workload): Trial {
  const { PythonShell }: Library = requirePeer("python-shell");
  const options = { mode: "binary", pythonPath: workload.python, args: serverArguments(workload) };
  const shell = new PythonShell(pythonFile("frames.py"), options);
  const frames = new Frames(workload);
  shell.stderr.pipe(process.stderr);
  shell.stdout.on("data", (chunk: Buffer) => frames.advance(chunk.copy(frames.space())));
  shell.stdout.on("close", () => frames.ended());
  return frames.trial(shell.stdin);
}
