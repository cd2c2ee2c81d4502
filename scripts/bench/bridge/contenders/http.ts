import { requirePeer } from "../../harness/peer.js";
import type { Trial } from "../../harness/types.js";
import { startServer } from "../server.js";
import { floatsOf, inputBytes, readers, type Workload } from "../workload.js";

interface Library {
  Client: new (origin: string) => { dispatch(request: object, handler: object): void; close(): Promise<void> };
}

export default async function open(workload: Workload): Promise<Trial<Buffer | null>> {
  const { Client }: Library = requirePeer("undici");
  const client = new Client(`http://127.0.0.1:${await startServer("http_server.py", workload).ask()}`);
  const request = { method: "POST", path: "/", body: inputBytes(workload) };
  const reply = Buffer.alloc(workload.bytes);
  return {
    ...readers<Buffer>(workload, floatsOf),
    call: () =>
      new Promise((resolve, reject) => {
        let received = 0;
        client.dispatch(request, {
          onConnect() {},
          onHeaders: () => true,
          onData(chunk: Buffer) {
            received += chunk.copy(reply, received);
            return true;
          },
          onComplete: () => resolve(received === 0 ? null : reply.subarray(0, received)),
          onError: reject,
        });
      }),
    close: () => client.close(),
  };
}
