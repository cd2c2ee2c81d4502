import { requirePeer } from "../../harness/peer.js";
import type { Trial } from "../../harness/types.js";
import { floatsOf, inputBytes, pythonFile, readers, type Workload } from "../workload.js";

type Work = (text?: string) => Promise<string>;

interface Library {
  python: {
    (file: string): Promise<{ over_base64(job: string, arrays: string): Promise<Work> }>;
    setFastMode(on: boolean): void;
    exit(): void;
  };
}

export default async function open(workload: Workload): Promise<Trial<string>> {
  process.env.PYTHON_BIN = workload.python;
  const { python }: Library = requirePeer("pythonia");
  python.setFastMode(true);
  const work = await (await python(pythonFile("work.py"))).over_base64(workload.job, workload.arrays);
  const input = inputBytes(workload);
  const reply = Buffer.alloc(workload.bytes);
  return {
    ...readers(workload, (text: string) => floatsOf(reply.subarray(0, reply.write(text, "base64")))),
    call: workload.job === "noop" ? () => work() : () => work(input.toString("base64")),
    close: () => python.exit(),
  };
}
