// A server on this machine, which Node reaches by its name.
import { setTimeout as sleep } from "node:timers/promises";
import { describe } from "../arguments.js";
import type { ArrayLibrary } from "../bridge/calls/options.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { Dialled } from "../native/bridge.js";
import { ControlSocket } from "../transport/control-socket.js";
import { openRing } from "../transport/open-ring.js";
import type { Report } from "../transport/report.js";
import { TensorStatus } from "../transport/tensor-status.js";
import { openWorker, type StartedWorker } from "../worker/lifecycle.js";
import { checkGreeting, reasonFromServer, superviseServer } from "../worker/server.js";
import type { Supervisor } from "../worker/supervisor.js";
import { servedNames } from "./address.js";

const RETRY_MS = 20;
const NAMES_SHOWN = 20;

async function notServed(name: string): Promise<TensorspanError> {
  const names = await servedNames();
  const shown = names.slice(0, NAMES_SHOWN).map(describe).join(", ") + (names.length > NAMES_SHOWN ? ", ..." : "");
  const problem = `No Python process of this user serves ${describe(name)}. Call tensorspan.serve(name) in one.`;
  return new TensorspanError("ERR_CONNECT", names.length === 0 ? problem : `${problem} Being served: ${shown}.`);
}

/** Reaches the process of this user that serves `name`. */
async function dial(name: string, address: string, signal: AbortSignal): Promise<Dialled> {
  for (;;) {
    signal.throwIfAborted();
    const server = addon.dial(address);
    if (server === "absent") throw await notServed(name);
    if (server === "busy") {
      // The server's queue is full.
      await sleep(RETRY_MS);
    } else if (server.uid === process.geteuid?.()) {
      return server;
    } else {
      addon.closeDescriptor(server.fd);
      throw new TensorspanError(
        "ERR_CONNECT",
        `The name ${describe(name)} is held by process ${server.pid} of another user, ${server.uid}. Choose another name.`,
      );
    }
  }
}

function superviseConnection(name: string, server: Dialled, control: ControlSocket, greeting: Report): Supervisor {
  const [transport, closeLink] = openRing(server, control);
  return {
    ...superviseServer(greeting, 0, () => control.close()),
    pid: server.pid,
    transport,
    gone: control.closed.then((report) => () => reasonFromServer(name, report)),
    openStatus: () => new TensorStatus(),
    keepAlive: (isNeeded) => control.keepAlive(isNeeded),
    cleanUp: closeLink,
  };
}

/** Connects to the server at `address`, which serves `name`. Once `signal` aborts, it rejects soon, with any error. */
export async function connectLocal(
  name: string,
  address: string,
  arrays: ArrayLibrary,
  signal: AbortSignal,
): Promise<StartedWorker> {
  const server = await dial(name, address, signal);
  const control = new ControlSocket(server.fd);
  signal.addEventListener("abort", () => control.close());
  try {
    signal.throwIfAborted();
    const greeting = await control.greeting;
    checkGreeting(name, greeting);
    return await openWorker(superviseConnection(name, server, control, greeting), { arrays, sharedAllocator: false });
  } catch (error) {
    control.close();
    await control.closed;
    throw error;
  }
}
