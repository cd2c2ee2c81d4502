import { fileURLToPath } from "node:url";
import { curveKeyPair, Dealer } from "zeromq";
import { startScript } from "../harness/script.js";
import type { Trial } from "../harness/types.js";
import { check, type Input, pattern } from "./workload.js";

export default async function trial({ direction, bytes, chunk, python }: Input): Promise<Trial<Buffer | number>> {
  const script = fileURLToPath(new URL("far_side.py", import.meta.url));
  const server = startScript(python, script, [direction, String(bytes), String(chunk)]);
  const [address = "", curveServerKey = ""] = (await server.ask()).split(" ");
  const { publicKey: curvePublicKey, secretKey: curveSecretKey } = curveKeyPair();
  const socket = new Dealer({ linger: 0, curveServerKey, curvePublicKey, curveSecretKey });
  socket.connect(address);
  const expected = pattern(bytes);
  const target = Buffer.alloc(bytes);
  const receive = async (): Promise<Buffer> => (await socket.receive())[0]!;

  async function send(): Promise<number> {
    for (let at = 0; at < bytes; at += chunk) await socket.send(expected.subarray(at, at + chunk));
    return Number(String(await receive()));
  }

  async function fetch(): Promise<Buffer> {
    await socket.send("");
    if (chunk === bytes) return await receive();
    for (let at = 0; at < bytes; at += chunk) target.set(await receive(), at);
    return target;
  }

  return {
    call: direction === "send" ? send : fetch,
    check: (result) => check(result, expected),
    close() {
      socket.close();
      server.close();
    },
  };
}
