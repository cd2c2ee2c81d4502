import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { pool } from "../../src/index.js";
import { python, temporaryFolder } from "../process/support.js";

/** A pool in a folder of its own, so that the test can change its code. */
export async function startService(openPool, options, files = {}) {
  const cwd = temporaryFolder();
  cpSync(new URL("fixtures", import.meta.url), cwd, {
    recursive: true,
    filter: (path) => !path.includes("__pycache__"),
  });
  for (const [name, text] of Object.entries<string>(files)) writeFileSync(join(cwd, name), text);
  const workers = await openPool({ cwd, stderr: "ignore", ...options });
  onTestFinished(() => workers.close({ timeout: 0 }));
  const source = readFileSync(join(cwd, "service.py"), "utf8");
  const deploy = (version) =>
    writeFileSync(join(cwd, "service.py"), source.replace("VERSION = 1", `VERSION = ${version}`));
  return { workers, service: await workers.import("./service.py"), deploy, cwd };
}

export function workerEvents() {
  const events: any[] = [];
  const push = (event) => events.push(event);
  subscribe("tensorspan:worker", push);
  onTestFinished(() => void unsubscribe("tensorspan:worker", push));
  return events;
}

/** Has `clients` loops make calls until the function that it returns is called, which gives all their results. */
export function underLoad(call, clients = 8) {
  let isOver = false;
  const results: any[] = [];
  const loops = Array.from({ length: clients }, async () => {
    while (!isOver) results.push(await call().catch((error) => error));
  });
  return async () => {
    isOver = true;
    await Promise.all(loops);
    return results;
  };
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port }: any = server.address();
  await once(server.close(), "close");
  return port;
}

export const slow = { tags: "slow" };

export const localPool = (options) => pool({ python, ...options });

export const start = (options, files?) => startService(localPool, options, files);
