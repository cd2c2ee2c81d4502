import { readdirSync, readFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { pool } from "../../src/index.js";
import { python } from "../support.js";

export const fixtures = new URL("fixtures/", import.meta.url);
export const address = process.env.RAY_ADDRESS!;

if (!process.env.RAY_SECOND_NODE || Object.keys(networkInterfaces()).join() !== "lo") {
  throw new Error("Ray may run only in a namespace with no network. Use `npm run test:ray`.");
}

export function rayPool({ ray = {}, ...options }: any = {}) {
  return pool({ python, cwd: fixtures, size: 1, ...options, ray: { address, ...ray } });
}

/** Kills every process of the second node, as a power cut would. They are the session that the rig made for it. */
export function killSecondNode() {
  const session = Number(process.env.RAY_SECOND_NODE);
  const isInRig = readFileSync("/proc/1/cmdline", "utf8").includes("scripts/ray/rig.py");
  if (!(session > 1) || !isInRig) throw new Error("This is not the rig's PID namespace.");
  for (const pid of readdirSync("/proc").map(Number)) {
    try {
      if (!(pid > 1)) continue;
      const [, , , own] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
      if (Number(own) === session) process.kill(pid, "SIGKILL");
    } catch (error) {
      if (error.code !== "ENOENT" && error.code !== "ESRCH") throw error;
    }
  }
}
