import { startPythonia } from "../../harness/bridges.js";
import type { Trial } from "../../harness/types.js";
import { floatsOf, inputBytes, pythonFile, readers, type Workload } from "../workload.js";

type Work = (text?: string) => Promise<string>;

export default async function open(workload: Workload): Promise<Trial<string>> {
  const python = startPythonia(workload.python);
  const module = await python<{ over_base64(job: string, arrays: string): Promise<Work> }>(pythonFile("work.py"));
  const work = await module.over_base64(workload.job, workload.arrays);
  const input = inputBytes(workload);
  const reply = Buffer.alloc(workload.bytes);
  return {
    ...readers(workload, (text: string) => floatsOf(reply.subarray(0, reply.write(text, "base64")))),
    call: workload.job === "noop" ? () => work() : () => work(input.toString("base64")),
    close: () => python.exit(),
  };
}
