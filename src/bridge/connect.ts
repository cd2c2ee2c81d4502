import { setTimeout as sleep } from "node:timers/promises";
import { describe } from "../arguments.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { Dialled, LinkId } from "../native/bridge.js";
import { servedNames } from "./address.js";
import type { ControlSocket } from "./control-socket.js";
import type { ArrayLibrary } from "./options.js";
import { RingTransport } from "./ring.js";
import { checkGreeting, disconnected, endingFor, serverSupervisor } from "./server.js";
import { Session } from "./session.js";
import { PythonWorker } from "./worker.js";

const RETRY_MS = 20;
const NAMES_SHOWN = 20;

async function notServed(name: string): Promise<TensorspanError> {
  const names = await servedNames();
  const shown = names.slice(0, NAMES_SHOWN).map(describe).join(", ") + (names.length > NAMES_SHOWN ? ", ..." : "");
  const problem = `No Python process of this user serves ${describe(name)}. Call tensorspan.serve(name) in one.`;
  return new TensorspanError("ERR_CONNECT", names.length === 0 ? problem : `${problem} Being served: ${shown}.`);
}

/** Reaches the process of this user that serves `name`. */
export async function dial(name: string, address: string, signal: AbortSignal): Promise<Dialled> {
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

/** Gives the server a link and a ring. Returns this side of them, and the function that lets go of the link. */
export function openRing(server: Dialled, control: ControlSocket): [RingTransport, () => void] {
  const [link, theirLink]: [LinkId, number] = addon.openLink();
  const passing = [theirLink];
  try {
    addon.markIndependent(link, server.pid);
    const [bell, ...theirs] = addon.openRing(link);
    passing.push(...theirs, bell);
    // When the server has gone already, the end of the control socket is what reports that.
    if (control.isOpen) addon.sendDescriptors(server.fd, passing);
    const transport = new RingTransport(link, bell, control);
    // Its write end stays open here, so that the bell keeps Node alive until the control socket has ended.
    const [writeEnd = -1] = passing.splice(-2);
    const part = (): void => {
      addon.closeDescriptor(writeEnd);
      addon.closeLink(link);
    };
    return [transport, part];
  } catch (error) {
    addon.closeLink(link);
    throw error;
  } finally {
    for (const fd of passing) addon.closeDescriptor(fd);
  }
}

/** Exchanges greetings with a server that has been dialled. */
export async function attachLocal(
  name: string,
  server: Dialled,
  control: ControlSocket,
  arrays: ArrayLibrary,
): Promise<PythonWorker> {
  const greeting = await control.greeting;
  checkGreeting(name, greeting);
  const [transport, part] = openRing(server, control);
  let session: Session;
  try {
    // A session allocates, which fails when shared memory is full or misconfigured.
    session = new Session(
      transport,
      serverSupervisor(greeting, () => control.close()),
    );
  } catch (error) {
    transport.close();
    part();
    throw error;
  }
  const ended = control.closed.then((report) => {
    session.close(endingFor(name, report));
    return part();
  });
  await session.greet(arrays, false);
  control.unref();
  return new PythonWorker(session, server.pid, () => {
    session.shutDown(disconnected);
    control.close();
    return ended;
  });
}
