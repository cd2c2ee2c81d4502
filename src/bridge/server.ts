// What is the same for every process that Node did not start, whether it is reached by name or over the network.

import { describe } from "../arguments.js";
import { installCommand } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { closedEnding, consequence, type Ending, UNKNOWN_EXIT, WorkerExitedError } from "./errors.js";
import { VERSION } from "../protocol.js";
import type { Supervisor } from "./session.js";
import type { Report } from "./startup.js";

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

/** What the server's last report means for the calls. */
export function endingFor(name: string, { closed, error }: Report): Ending {
  return (call, wasPending) => {
    const clause = consequence(call, wasPending);
    const server = `The server ${describe(name)}`;
    if (closed) return new TensorspanError("ERR_WORKER_CLOSED", `${server} was closed, ${clause}.`);
    if (typeof error === "string") {
      return new TensorspanError("ERR_CONNECT", `${server} dropped the connection, ${clause}. ${error}`);
    }
    return new WorkerExitedError(UNKNOWN_EXIT, ` while serving ${describe(name)}, ${clause}`);
  };
}

export const disconnected: Ending = closedEnding("connection");

export function serverSupervisor(greeting: Report, hangUp: () => void): Supervisor {
  const python = typeof greeting.python === "string" && greeting.python ? greeting.python : "python";
  return {
    // The process is not ours to end.
    gracePeriod: Infinity,
    kill: hangUp,
    flushOutput: () => {},
    installCommand: (packages) => installCommand({ path: python, source: "the server" }, packages),
  };
}
