import { lookup } from "node:dns/promises";
import { BlockList, isIP } from "node:net";
import { invalidArgument } from "../arguments.js";
import { TensorspanError } from "../errors.js";

function isLoopback(host: string): boolean {
  const loopback = new BlockList();
  loopback.addSubnet("127.0.0.0", 8);
  loopback.addAddress("::1", "ipv6");
  return isIP(host) !== 0 && loopback.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");
}

/**
 * Checks an address, and returns it with a numeric host. ZeroMQ would look a name up on the thread that answers
 * heartbeats, and report no failure.
 */
export async function resolve(address: string, hasKeys: boolean): Promise<string> {
  const [, bracketed, name, port] = /^tcp:\/\/(?:\[([\da-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})$/.exec(address) ?? [];
  const host = name === "localhost" ? "127.0.0.1" : (bracketed ?? name);
  if (host === undefined || Number(port) < 1 || Number(port) > 65_535) {
    throw invalidArgument("the address", "a name, or of the form tcp://HOST:PORT", address);
  }
  if (!hasKeys && !isLoopback(host)) {
    throw new TensorspanError("ERR_INVALID_ARGUMENT", `Connecting to ${address} needs keys, since it is not loopback.`);
  }
  const found = await lookup(host, { all: true }).catch((cause: NodeJS.ErrnoException) => {
    throw new TensorspanError("ERR_CONNECT", `Cannot find the address of ${host}: ${cause.code}.`, { cause });
  });
  const chosen = found.find(({ family }) => family === 4) ?? found[0]!;
  return `tcp://${chosen.family === 6 ? `[${chosen.address}]` : chosen.address}:${Number(port)}`;
}
