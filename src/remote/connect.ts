// A server that Node reaches over the network.
import { checkCount } from "../arguments.js";
import { exitedReason, UNKNOWN_EXIT } from "../bridge/calls/errors.js";
import type { ArrayLibrary } from "../bridge/calls/options.js";
import { ArrayStatus } from "../bridge/status.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { Part, VERSION } from "../protocol.js";
import { parseReport, type Report } from "../connection/report.js";
import { checkMainThread } from "../transport/zeromq.js";
import { openWorker, type StartedWorker } from "../worker/lifecycle.js";
import { checkGreeting, reasonFromServer, superviseServer } from "../worker/server.js";
import type { Supervisor } from "../worker/supervisor.js";
import { resolve } from "./address.js";
import { defaultKeyPath, readDefaultKey } from "./default-key.js";
import { readKeys, type RemoteKeys } from "./keys.js";
import { TcpConnection } from "./tcp-connection.js";
import { RemoteTransport, type ConnectionSettings } from "./transport.js";
import { DEFAULT_LIMIT, LEAST_LIMIT } from "./wire.js";

export interface RemoteOptions {
  /** For a `tcp://` address. Without them the address must be loopback, and both sides use this user's default key. */
  keys?: RemoteKeys | undefined;
  /** For a `tcp://` address: the largest message to accept from the server, with its tensors. The default is 16 GiB. */
  maxMessageBytes?: number | undefined;
}

/** How long `close` waits for the server to answer, before it hangs up anyway. */
const HANG_UP_MS = 1000;

function mismatchAdvice(keys: RemoteKeys | undefined): string {
  if (keys) return "Check that keys.server is its key, and that it was started with keys.";
  return (
    "A server that was started with --key needs keys. One that was not admits only its own user's default key. " +
    `To reach it through a tunnel, copy ~/.config/tensorspan/default.key_secret from its machine to ${defaultKeyPath()}.`
  );
}

async function exchangeGreetings(connection: TcpConnection, maxMessageBytes: number): Promise<Report | undefined> {
  connection.send(Part.open, Buffer.from(JSON.stringify({ protocol: VERSION, maxMessageBytes })));
  while (connection.isUp || connection.hasInput) {
    const message = await connection.receive().catch(() => null);
    if (message === null) return {};
    if (!message) continue;
    const report = parseReport(message[1].toString());
    return message[0] === Part.bye ? { protocol: VERSION, ...report } : report;
  }
  return undefined;
}

function settingsOf(address: string, { token, maxMessageBytes }: Report, receiveLimit: number): ConnectionSettings {
  if (typeof token !== "string" || !Number.isSafeInteger(maxMessageBytes)) {
    throw new TensorspanError("ERR_PROTOCOL", `The greeting from ${address} lacks its token or its limit.`);
  }
  return { token: Buffer.from(token, "hex"), sendLimit: Number(maxMessageBytes), receiveLimit };
}

function superviseRemote(address: string, transport: RemoteTransport, greeting: Report): Supervisor {
  const lost = exitedReason(UNKNOWN_EXIT, `, or the link to ${address} was lost`);
  return {
    ...superviseServer(greeting, HANG_UP_MS, () => transport.hangUp()),
    pid: Number(greeting.pid),
    transport,
    gone: transport.ended.then(
      (report) => () => (report?.closed || report?.error ? reasonFromServer(address, report) : lost),
    ),
    // The server cannot share memory with this process, so it never sees the status.
    status: new ArrayStatus(),
    isStatusStale: true,
    keepAlive: (isNeeded) => transport.setBusy(isNeeded),
    cleanUp: () => transport.closed,
  };
}

/** Connects to `python -m tensorspan serve`. Once `signal` is aborted, it rejects soon, with any error. */
export async function connectRemote(
  address: string,
  arrays: ArrayLibrary,
  { keys, maxMessageBytes = DEFAULT_LIMIT }: RemoteOptions,
  signal: AbortSignal,
): Promise<StartedWorker> {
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
  addon.checkSpareDescriptors();
  const advice = mismatchAdvice(keys);
  const [data, control] = [new TcpConnection(zeromq, curve, advice), new TcpConnection(zeromq, curve, advice)];
  const hangUp = (): Promise<unknown> => Promise.all([data.close(), control.close()]);
  signal.addEventListener("abort", () => void hangUp());
  try {
    await Promise.all([data.open(endpoint, address), control.open(endpoint, address)]);
    const greeting = await exchangeGreetings(data, maxMessageBytes);
    checkGreeting(address, greeting);
    const transport = new RemoteTransport(data, control, settingsOf(address, greeting, maxMessageBytes));
    return await openWorker(superviseRemote(address, transport, greeting), { arrays, sharedAllocator: true });
  } catch (error) {
    await hangUp();
    throw error;
  }
}
