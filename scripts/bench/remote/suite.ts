import { findPython, pythonVersions } from "../harness/packages.js";
import { atLeast, best, median } from "../harness/targets.js";
import type { Case, Suite } from "../harness/types.js";
import type { Input } from "./workload.js";

const [OURS, WHOLE, CHUNKED] = ["tensorspan", "ZeroMQ, one message", "ZeroMQ, 1 MiB chunks"];
const BYTES = 256 * 2 ** 20;

function race(direction: Input["direction"]): Case {
  return {
    name: `${direction}-curve`,
    title: `256 MiB ${direction === "send" ? "to" : "from"} Python over loopback, with CURVE`,
    async run(bench) {
      const shared = { direction, bytes: BYTES, python: await findPython() };
      const contender = (name: string, file: string, chunk: number) => ({
        name,
        module: new URL(file, import.meta.url),
        input: { ...shared, chunk } satisfies Input,
      });
      const results = await bench.measure(
        [contender(OURS, "ours.ts", 0), contender(WHOLE, "bare.ts", BYTES), contender(CHUNKED, "bare.ts", 2 ** 20)],
        { seconds: 1.5, rounds: 6 },
      );
      const peer = best(results, [WHOLE, CHUNKED]);
      const ratio = peer.median / median(results, OURS);
      return { results, targets: [atLeast(0.8, `Rate, to the best bare ZeroMQ's (${peer.label})`, ratio)] };
    },
  };
}

export const remote: Suite = {
  name: "remote",
  title: "Remote workers",
  method: `
A sample ends when the receiver has all the bytes in one array. To Python, it then answers with every 4096th byte's sum;
from Python, it sends an array that it keeps. tensorspan makes an ordinary call to \`python -m tensorspan serve\`, so it
also takes a snapshot of the array before sending it. Bare ZeroMQ is zeromq.js and pyzmq on one DEALER connection, and
sends from the array's own memory. One message is used where it arrives, and chunks are copied into an array that is reused.
`,
  versions: async () => [`ZeroMQ ${(await import("zeromq")).version} in Node`, ...(await pythonVersions(["pyzmq"]))],
  cases: [race("send"), race("fetch")],
};
