import { findPython, pythonVersions } from "../harness/packages.js";
import { best, compare, speedAtLeast } from "../harness/targets.js";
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
      const comparison = compare(results, OURS, peer.name);
      return { results, targets: [speedAtLeast(0.8, `Rate, to the best bare ZeroMQ's (${peer.label})`, comparison)] };
    },
  };
}

export const remote: Suite = {
  name: "remote",
  title: "Remote workers",
  versions: async () => [`ZeroMQ ${(await import("zeromq")).version} in Node`, ...(await pythonVersions(["pyzmq"]))],
  cases: [race("send"), race("fetch")],
};
