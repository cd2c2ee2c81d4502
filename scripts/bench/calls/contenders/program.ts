import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import type { Trial } from "../../harness/types.js";

/** Runs a program in a new Node process, to its end. */
export default function open({ path }: { path: string }): Trial<number | null> {
  return {
    call: () => spawnSync(process.execPath, [path], { stdio: ["ignore", "ignore", "inherit"] }).status,
    check: (status) => assert.equal(status, 0),
  };
}
