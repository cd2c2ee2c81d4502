import { readdirSync, readFileSync } from "node:fs";
import { expect } from "vitest";
import { eventually, gate, host, isRunning } from "../process/support.js";
import { FOLDER } from "./support.js";

/** A process and all its descendants, as a service manager finds them. */
export function treeOf(pid: number): number[] {
  const lists = readdirSync(`/proc/${pid}/task`).map((task) =>
    readFileSync(`/proc/${pid}/task/${task}/children`, "utf8"),
  );
  return [pid, ...(lists.join(" ").match(/\d+/g) ?? []).map(Number).flatMap(treeOf)];
}

/** Has `T.pool` with these options run three calls, stops the whole service, and expects them all to finish. */
export async function expectDrain(options: object, { job = "wait_for", isNodeLast = false, before = "" } = {}) {
  const { path, open } = gate();
  const { child, stdout } = host(`
    const workers = await T.pool({ size: 1, cwd: ${JSON.stringify(FOLDER)}, ...${JSON.stringify(options)} });
    ${before}
    const calls = [1, 2, 3].map(() => workers.call("./sigterm.py:${job}", [${JSON.stringify(path)}]));
    process.once("SIGTERM", async () => {
      // A worker that the signal was to end has ended after this long.
      setTimeout(() => console.log("draining"), 1000);
      await workers.close();
      console.log((await Promise.all(calls)).join());
    });`);
  await eventually(() => expect(stdout.text).toContain("waiting"), 100_000);
  const tree = treeOf(child.pid!);
  for (const pid of isNodeLast ? tree.toReversed() : tree) process.kill(pid, "SIGTERM");
  await stdout.shows("draining");
  expect(tree.filter(isRunning)).toEqual(tree);
  open();
  expect(await child).toMatchObject({ exitCode: 0, stdout: expect.stringMatching(/finished,finished,finished$/) });
}
