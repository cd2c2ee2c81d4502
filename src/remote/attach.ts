import { checkCount } from "../arguments.js";
import { consequence, type Ending, UNKNOWN_EXIT, WorkerExitedError } from "../bridge/errors.js";
import type { ArrayLibrary } from "../bridge/options.js";
import { Part, VERSION } from "../protocol.js";
import { checkGreeting, disconnected, endingFor, serverSupervisor } from "../bridge/server.js";
import { Session } from "../bridge/session.js";
import { parseReport, type Report } from "../bridge/startup.js";
import { PythonWorker } from "../bridge/worker.js";
import { checkMainThread } from "../bridge/zeromq.js";
import { TensorspanError } from "../errors.js";
import { checkSpareDescriptors } from "../process/descriptors.js";
import { resolve } from "./address.js";
import { defaultKeyPath, readDefaultKey } from "./default-key.js";
import { readKeys, type RemoteKeys } from "./keys.js";
import { Line } from "./line.js";
import { RemoteTransport, type Terms } from "./transport.js";
import { DEFAULT_LIMIT, LEAST_LIMIT } from "./wire.js";

export interface RemoteOptions {
  /** For a `tcp://` address. Without them the address must be loopback, and both sides use this user's default key. */
  keys?: RemoteKeys | undefined;
  /** For a `tcp://` address: the largest message to accept from the server, with its tensors. The default is 16 GiB. */
  maxMessageBytes?: number | undefined;
}

/** How long `close` waits for the server to answer, before it hangs up anyway. */
const PARTING_MS = 1000;

function lost(address: string): Ending {
  return (call, wasPending) =>
    new WorkerExitedError(UNKNOWN_EXIT, `, or the link to ${address} was lost, ${consequence(call, wasPending)}`);
}

function mismatchAdvice(keys: RemoteKeys | undefined): string {
  if (keys) return "Check that keys.server is its key, and that it was started with keys.";
  return (
    "A server that was started with --key needs keys. One that was not admits only its own user's default key. " +
    `To reach it through a tunnel, copy ~/.config/tensorspan/default.key_secret from its machine to ${defaultKeyPath()}.`
  );
}

async function exchangeGreetings(line: Line, maxMessageBytes: number): Promise<Report | undefined> {
  line.send(Part.open, Buffer.from(JSON.stringify({ protocol: VERSION, maxMessageBytes })));
  while (line.isUp || line.hasInput) {
    const message = await line.receive().catch(() => null);
    if (message === null) return {};
    if (!message) continue;
    const report = parseReport(message[1].toString());
    return message[0] === Part.bye ? { protocol: VERSION, ...report } : report;
  }
  return undefined;
}

function termsOf(address: string, { token, maxMessageBytes }: Report, receiveLimit: number): Terms {
  if (typeof token !== "string" || !Number.isSafeInteger(maxMessageBytes)) {
    throw new TensorspanError("ERR_PROTOCOL", `The greeting from ${address} lacks its token or its limit.`);
  }
  return { token: Buffer.from(token, "hex"), sendLimit: Number(maxMessageBytes), receiveLimit };
}

/** Returns the session, and the function that disconnects. */
function openSession(address: string, transport: RemoteTransport, greeting: Report): [Session, () => Promise<void>] {
  // No status tensor is sent, since the server would get only a copy of it.
  const session = new Session(transport, {
    ...serverSupervisor(greeting, () => end(undefined)),
    status: new Float64Array(3),
  });
  let onEnded: (() => void) | undefined;
  const ended = new Promise<void>((settle) => (onEnded = settle)).then(() => transport.closed);
  function end(report: Report | undefined): void {
    if (transport.closed) return;
    session.close(report?.closed || report?.error ? endingFor(address, report) : lost(address));
    onEnded?.();
  }
  transport.onEnd = end;
  const close = async (): Promise<void> => {
    session.shutDown(disconnected);
    transport.setBusy(true);
    const timer = setTimeout(() => end(undefined), PARTING_MS);
    await ended;
    clearTimeout(timer);
  };
  return [session, close];
}

/** Connects to `python -m tensorspan serve`. Once `signal` is aborted, it rejects soon, with any error. */
export async function attachRemote(
  address: string,
  arrays: ArrayLibrary,
  { keys, maxMessageBytes = DEFAULT_LIMIT }: RemoteOptions,
  signal: AbortSignal,
): Promise<PythonWorker> {
  checkCount("maxMessageBytes", maxMessageBytes, LEAST_LIMIT, false);
  checkMainThread(`Connect to ${address} from the main thread.`);
  signal.throwIfAborted();
  const aborted = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
  const [endpoint, zeromq] = await Promise.race([
    Promise.all([resolve(address, keys !== undefined), import("zeromq")]),
    aborted,
  ]);
  const curve = await Promise.race([keys === undefined ? readDefaultKey(zeromq) : readKeys(keys), aborted]);
  signal.throwIfAborted();
  checkSpareDescriptors();
  const advice = mismatchAdvice(keys);
  const [data, control] = [new Line(zeromq, curve, advice), new Line(zeromq, curve, advice)];
  const hangUp = (): Promise<unknown> => Promise.all([data.close(), control.close()]);
  signal.addEventListener("abort", () => void hangUp());
  let close = hangUp;
  try {
    await Promise.all([data.open(endpoint, address), control.open(endpoint, address)]);
    const greeting = await exchangeGreetings(data, maxMessageBytes);
    checkGreeting(address, greeting);
    const transport = new RemoteTransport(data, control, termsOf(address, greeting, maxMessageBytes));
    const [session, disconnect] = openSession(address, transport, greeting);
    close = disconnect;
    await session.greet(arrays, true);
    signal.throwIfAborted();
    return new PythonWorker(session, Number(greeting.pid), disconnect);
  } catch (error) {
    await close();
    throw error;
  }
}
