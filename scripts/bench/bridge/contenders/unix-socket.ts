import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Trial } from "../../harness/types.js";
import { Frames } from "../frames.js";
import { startServer } from "../server.js";
import type { Workload } from "../workload.js";

export default async function open(workload: Workload): Promise<Trial> {
  const folder = await mkdtemp(join(tmpdir(), "tensorspan-bench-"));
  try {
    const path = join(folder, "socket");
    await startServer("frames.py", workload, path).ask();
    const frames = new Frames(workload);
    const callback = (count: number): boolean => {
      frames.advance(count);
      return true;
    };
    // `onread` has the kernel write straight into the reply, with no stream and no chunks between.
    const socket = connect({ path, onread: { buffer: () => frames.space(), callback } });
    await once(socket, "connect");
    return frames.trial(socket.on("close", () => frames.ended()));
  } finally {
    await rm(folder, { recursive: true });
  }
}
