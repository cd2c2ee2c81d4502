import { fileURLToPath } from "node:url";
import { startScript } from "../../harness/script.js";
import type { Trial } from "../../harness/types.js";
import type { Job } from "../elementwise.js";
import { Medians } from "./medians.js";

export default async function open(job: Job & { python: string }): Promise<Trial<string>> {
  const player = startScript(job.python, fileURLToPath(new URL("player.py", import.meta.url)), [JSON.stringify(job)]);
  await player.ask();
  const medians = new Medians();
  return {
    call: () => player.ask("check"),
    check: (digest) => JSON.parse(digest),
    sample: async (seconds) => medians.add(JSON.parse(await player.ask(String(seconds)))),
    figures: () => medians.figures(),
    close: () => player.close(),
  };
}
