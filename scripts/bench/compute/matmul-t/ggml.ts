import { startScript } from "../../harness/script.js";
import type { Trial } from "../../harness/types.js";
import { type Job, player } from "../matmul-t.js";

export default async function open(job: Job & { buffer: "ordinary" | "repacked" }): Promise<Trial> {
  const script = startScript(job.python, player, [job.buffer, JSON.stringify(job)]);
  await script.ask();
  return {
    call: () => script.ask("check"),
    // player.py has compared the result with the expected one, and ends if they differ.
    check: () => {},
    sample: async (seconds) => JSON.parse(await script.ask(String(seconds))),
    close: () => script.close(),
  };
}
