// What is the same for every server, whether Node reaches it by name or over the network.

import { describe } from "../arguments.js";
import { consequence, type EndReason, UNKNOWN_EXIT, WorkerExitedError } from "../bridge/calls/errors.js";
import type { Report } from "../connection/report.js";
import { installCommand } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { VERSION } from "../protocol.js";
import type { Supervisor } from "./supervisor.js";

export function checkGreeting(name: string, greeting: Report | undefined): asserts greeting is Report {
  const server = `The process that serves ${describe(name)}`;
  if (!greeting) throw new TensorspanError("ERR_CONNECT", `${server} hung up before it answered.`);
  if (greeting.protocol !== VERSION) {
    const problem = `${server} speaks protocol ${describe(greeting.protocol)}, but this one speaks ${VERSION}.`;
    throw new TensorspanError("ERR_PROTOCOL", `${problem} Install the same release of tensorspan on both sides.`);
  }
  if (typeof greeting.error === "string") {
    throw new TensorspanError("ERR_CONNECT", `${server} refused the connection. ${greeting.error}`);
  }
}

/** Explains to the calls why the server hung up, according to its last report. */
export function reasonFromServer(name: string, { closed, error }: Report): EndReason {
  return (call, wasPending) => {
    const outcome = consequence(call, wasPending);
    const server = `The server ${describe(name)}`;
    if (closed) return new TensorspanError("ERR_WORKER_CLOSED", `${server} was closed, ${outcome}.`);
    if (typeof error === "string") {
      return new TensorspanError("ERR_CONNECT", `${server} dropped the connection, ${outcome}. ${error}`);
    }
    return new WorkerExitedError(UNKNOWN_EXIT, ` while serving ${describe(name)}, ${outcome}`);
  };
}

/**
 * The part of a supervisor that every server shares. A server's process is not ours to end, so a connection that is
 * closed gives it `hangUpDelay` milliseconds to hang up, and then calls `hangUp`.
 */
export function superviseServer(
  greeting: Report,
  hangUpDelay: number,
  hangUp: () => void,
): Pick<Supervisor, "subject" | "killable" | "installCommand"> {
  const python = typeof greeting.python === "string" && greeting.python ? greeting.python : "python";
  return {
    subject: "connection",
    killable: { name: undefined, endLimit: hangUpDelay, unfinished: () => "", kill: hangUp },
    installCommand: (packages) => installCommand({ path: python, source: "the server" }, packages),
  };
}
