import { startScript } from "../../harness/script.js";
import type { Trial } from "../../harness/types.js";
import { pythonFile, type PythonJob } from "../job.js";

export default async function open(job: PythonJob): Promise<Trial> {
  const player = startScript(job.python, pythonFile("player.py"), [JSON.stringify(job)]);
  await player.ask();
  return {
    call: () => player.ask("check"),
    // player.py has compared the result with the weights, and ends if they differ.
    check: () => {},
    sample: async (seconds) => JSON.parse(await player.ask(String(seconds))),
    figures: async () => JSON.parse(await player.ask("figures")),
    close: () => player.close(),
  };
}
