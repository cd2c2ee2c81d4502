import { fileURLToPath } from "node:url";
import { startScript } from "../../harness/script.js";
import type { Trial } from "../../harness/types.js";
import type { Job } from "../reduce.js";

export default async function open(job: Job & { python: string }): Promise<Trial<string>> {
  const player = startScript(job.python, fileURLToPath(new URL("reductions.py", import.meta.url)), [
    JSON.stringify(job),
  ]);
  await player.ask();
  return {
    call: () => player.ask("check"),
    check: (digest) => JSON.parse(digest),
    sample: async (seconds) => JSON.parse(await player.ask(String(seconds))),
    figures: async () => JSON.parse(await player.ask("figures")),
    close: () => player.close(),
  };
}
