import type { Trial } from "../../harness/types.js";
import { startServer } from "../server.js";
import type { Workload } from "../workload.js";

export default async function open(workload: Workload): Promise<Trial<number[] | null>> {
  const server = startServer("plain.py", workload);
  await server.ask();
  return {
    call: async () => JSON.parse(await server.ask("check")),
    check: (digest) => digest ?? undefined,
    sample: async (seconds) => JSON.parse(await server.ask(String(seconds))),
    close: () => server.close(),
  };
}
