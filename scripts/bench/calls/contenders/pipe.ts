import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Trial } from "../../harness/types.js";
import { JsonCalls } from "../json-lines.js";
import { plainTrial, type PlainWorkload } from "../plain-jobs.js";
import { pythonFile } from "../workload.js";

export default function open(workload: PlainWorkload): Promise<Trial> {
  const child = spawn(workload.python, ["-X", "utf8", pythonFile("json_lines.py")], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  const calls = new JsonCalls((message) => child.stdin.write(`${JSON.stringify(message)}\n`));
  createInterface(child.stdout)
    .on("line", (line) => calls.receive(JSON.parse(line)))
    .on("close", () => calls.ended());
  const client = calls.client(() => child.stdin.end());
  return plainTrial(client, workload);
}
