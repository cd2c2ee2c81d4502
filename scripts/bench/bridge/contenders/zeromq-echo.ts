import assert from "node:assert/strict";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Pair } from "zeromq";
import type { Trial } from "../../harness/types.js";
import { startServer } from "../server.js";
import type { Workload } from "../workload.js";

export default async function open(workload: Workload & { inFlight?: number }): Promise<Trial<Buffer[]>> {
  const { inFlight = 1 } = workload;
  const message = Buffer.from("12345678");
  const socket = new Pair({ sendHighWaterMark: 0, receiveHighWaterMark: 0, linger: 0 });
  const call = async (): Promise<Buffer[]> => {
    const replies: Buffer[] = [];
    for (let i = 0; i < inFlight; i++) await socket.send(message);
    for (let i = 0; i < inFlight; i++) replies.push(...(await socket.receive()));
    return replies;
  };

  const folder = await mkdtemp(join(tmpdir(), "tensorspan-bench-"));
  try {
    const address = `ipc://${join(folder, "socket")}`;
    await startServer("zeromq_echo.py", workload, address).ask();
    socket.connect(address);
    await call();
  } finally {
    await rm(folder, { recursive: true });
  }
  return { call, operations: inFlight, check: (replies) => assert.deepEqual(replies, Array(inFlight).fill(message)) };
}
