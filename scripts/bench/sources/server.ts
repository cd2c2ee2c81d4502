import { startScript } from "../harness/script.js";
import type { Trial } from "../harness/types.js";
import { pythonFile, type Source } from "./files.js";

const DELAY_SECONDS = 0.02;
/** About what one connection to an object store gives. */
const BYTES_PER_SECOND = 100e6;

/** Starts a server of the source's folder. Gives its entry's URL, and the parts of a trial that concern the server. */
export async function serve({ folder, entry, python }: Source): Promise<[URL, Pick<Trial, "counters" | "close">]> {
  const args = [folder, String(DELAY_SECONDS), String(BYTES_PER_SECOND)];
  const server = startScript(python, pythonFile("object_store.py"), args);
  const url = new URL(entry, `http://127.0.0.1:${await server.ask()}`);
  return [url, { counters: async () => JSON.parse(await server.ask("totals")), close: () => server.close() }];
}
