import { startPythonShell } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { JsonCalls, type Reply } from "../json-lines.js";
import { plainTrial, type PlainWorkload } from "../plain-jobs.js";
import { pythonFile } from "../workload.js";

export default function open(workload: PlainWorkload): Promise<Trial> {
  process.env.PYTHONUTF8 = "1";
  const shell = startPythonShell(workload.python, pythonFile("json_lines.py"), "json", []);
  const calls = new JsonCalls((message) => shell.send(message));
  shell.on("message", (reply: Reply) => calls.receive(reply));
  shell.on("close", () => calls.ended());
  const client = calls.client(() => shell.stdin.end());
  return plainTrial(client, workload);
}
