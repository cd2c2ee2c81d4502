// Who takes part in a case.
import { buildEmbedded, installPackages } from "../harness/packages.js";
import { pythonContender } from "../harness/python-contender.js";
import type { Contender } from "../harness/types.js";
import { GiB, MiB, pythonFile, serverArguments, type Workload } from "./workload.js";

export const OURS = "tensorspan";
export const CROWDED = `${OURS} (large heap)`;
export const PLAIN = "plain Python";
export const SOCKET = "bare Unix socket";
export const ZEROMQ = "bare ZeroMQ echo";
export const HTTP = "HTTP";

export const LIVE_OBJECTS = 3_000_000;

export interface Peer {
  name: string;
  file: string;
  sync?: true;
  reuse?: true;
  prepare?: Contender["prepare"];
  /** Why it cannot take part with this workload. */
  skip?(workload: Workload): string | undefined;
}

const nodeCallsPython = { file: "node-calls-python", prepare: () => buildEmbedded("node-calls-python") };
const pymport = { file: "pymport", prepare: () => buildEmbedded("pymport") };

/** The libraries that call Python functions, and so can also pass values. */
export const BRIDGES: readonly Peer[] = [
  {
    name: "pythonia",
    file: "pythonia",
    prepare: installPackages,
    skip({ job, bytes }) {
      if (bytes > 384 * MiB) return "as base64, the tensor is longer than a string may be in Node";
      return bytes >= 64 * MiB && job !== "echo" ? "it takes seconds a call at this size; see `echo-64m`" : undefined;
    },
  },
  { name: "python-shell", file: "python-shell", prepare: installPackages },
  { name: "node-calls-python", ...nodeCallsPython },
  { name: "node-calls-python (sync)", ...nodeCallsPython, sync: true },
  { name: "pymport", ...pymport },
  { name: "pymport (sync)", ...pymport, sync: true },
];

const PEERS: readonly Peer[] = [
  ...BRIDGES,
  { name: "pymport (reused buffer)", ...pymport, reuse: true },
  { name: "pymport (sync, reused buffer)", ...pymport, sync: true, reuse: true },
  { name: HTTP, file: "http", prepare: installPackages },
  { name: SOCKET, file: "unix-socket" },
];

export function contender(name: string, file: string, input: object): Contender {
  return { name, module: new URL(`contenders/${file}.ts`, import.meta.url), input };
}

/** On the default transport, which the targets judge with an empty heap and with a large one, and on ZeroMQ alone. */
export function ours(workload: Workload & { inFlight?: number }): Contender[] {
  return [
    contender(OURS, "tensorspan", workload),
    contender(CROWDED, "tensorspan", { ...workload, liveObjects: LIVE_OBJECTS }),
    contender(`${OURS} (ZeroMQ)`, "tensorspan", { ...workload, transport: "zeromq" }),
  ];
}

export function plain(workload: Workload): Contender {
  return pythonContender(PLAIN, workload.python, pythonFile("plain.py"), serverArguments(workload));
}

export function peers(workload: Workload): Contender[] {
  const isLengthy = workload.bytes >= (workload.arrays === "torch" ? 64 * MiB : GiB);
  return peersFor(workload).map((peer) => ({
    ...contender(peer.name, peer.file, { ...workload, sync: peer.sync ?? false, reuse: peer.reuse ?? false }),
    prepare: peer.prepare,
    skip:
      peer.sync && isLengthy
        ? "to save time; on so long a call it is level with its awaited form"
        : peer.skip?.(workload),
  }));
}

export function peerNames(workload: Workload, kind: "all" | "awaited"): string[] {
  return peersFor(workload).flatMap(({ name, sync }) => (sync && kind === "awaited" ? [] : [name]));
}

function peersFor({ job }: Workload): Peer[] {
  return PEERS.filter(({ reuse }) => !reuse || job !== "noop");
}
