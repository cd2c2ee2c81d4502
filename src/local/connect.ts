// A server on this machine, which Node reaches by its name.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, invalidArgument } from "../arguments.js";
import type { ArrayLibrary } from "../bridge/calls/options.js";
import { Connection } from "../connection/connection.js";
import { parseReport, type Report } from "../connection/report.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { RingTransport } from "../transport/ring.js";
import { openWorker, type StartedWorker } from "../worker/lifecycle.js";
import { checkGreeting, reasonFromServer, superviseServer } from "../worker/server.js";
import type { Supervisor } from "../worker/supervisor.js";

const RETRY_MS = 20;
const NAMES_SHOWN = 20;

export function checkServerName(name: string): void {
  if (typeof name !== "string" || !name.isWellFormed() || !addon.isServerName(name)) {
    throw invalidArgument("the name", "text that is not empty and has no control characters", name);
  }
  if (name.includes("://")) {
    throw new TensorspanError(
      "ERR_UNSUPPORTED",
      `Cannot connect to ${describe(name)}: a remote address starts with tcp://.`,
    );
  }
}

function notServed(name: string): TensorspanError {
  const names = addon.servedNames();
  const shown = names.slice(0, NAMES_SHOWN).map(describe).join(", ") + (names.length > NAMES_SHOWN ? ", ..." : "");
  const problem = `No Python process of this user serves ${describe(name)}. Call tensorspan.serve(name) in one.`;
  return new TensorspanError("ERR_CONNECT", names.length === 0 ? problem : `${problem} Being served: ${shown}.`);
}

/** Reaches the process of this user that serves `name`. */
async function dial(name: string, signal: AbortSignal): Promise<{ connection: Connection; pid: number }> {
  for (;;) {
    signal.throwIfAborted();
    const server = Connection.dial(name);
    if (server === "absent") throw notServed(name);
    if (server === "busy") {
      await sleep(RETRY_MS);
    } else if ("otherUser" in server) {
      throw new TensorspanError(
        "ERR_CONNECT",
        `The name ${describe(name)} is held by process ${server.pid} of another user, ${server.otherUser}. Choose another name.`,
      );
    } else {
      return server;
    }
  }
}

function superviseConnection(name: string, connection: Connection, pid: number, greeting: Report): Supervisor {
  return {
    ...superviseServer(greeting, 0, () => connection.hangUp()),
    pid,
    transport: new RingTransport(connection),
    status: connection,
    gone: connection.ended.then((report) => () => reasonFromServer(name, report)),
    keepAlive: (isNeeded) => connection.keepAlive(isNeeded),
    cleanUp: () => connection.close(),
  };
}

/** Connects to the server of `name`. Once `signal` aborts, it rejects soon, with any error. */
export async function connectLocal(name: string, arrays: ArrayLibrary, signal: AbortSignal): Promise<StartedWorker> {
  const { connection, pid } = await dial(name, signal);
  connection.keepAlive(true);
  signal.addEventListener("abort", () => connection.hangUp());
  try {
    signal.throwIfAborted();
    const line = await connection.greeting;
    const greeting = line === undefined ? undefined : parseReport(line);
    checkGreeting(name, greeting);
    connection.offerChannels();
    return await openWorker(superviseConnection(name, connection, pid, greeting), { arrays, sharedAllocator: false });
  } catch (error) {
    connection.close();
    throw error;
  }
}
