import { fileURLToPath } from "node:url";
import { startScript } from "../../harness/script.js";
import type { Trial } from "../../harness/types.js";
import type { Job } from "../matmul.js";

export default async function open(job: Job & { library: string; python: string }): Promise<Trial<string>> {
  const player = startScript(job.python, fileURLToPath(new URL("player.py", import.meta.url)), [JSON.stringify(job)]);
  await player.ask();
  return {
    call: () => player.ask("check"),
    check: (digest) => JSON.parse(digest),
    sample: async (seconds) => JSON.parse(await player.ask(String(seconds))),
    close: () => player.close(),
  };
}
