import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { connect, type Tensor, tensor } from "tensorspan";
import type { Trial } from "../harness/types.js";
import { check, type Input, pattern } from "./workload.js";

const FAR_SIDE = fileURLToPath(new URL("far_side.py", import.meta.url));

export default async function trial({ direction, bytes, python }: Input): Promise<Trial<Tensor<"uint8"> | number>> {
  const cwd = await mkdtemp(join(tmpdir(), "tensorspan-bench-"));
  const env = { PYTHONPATH: fileURLToPath(new URL("../../../python", import.meta.url)) };
  const command = (...args: string[]) => execa(python, ["-m", "tensorspan", ...args], { cwd, env });
  await Promise.all([command("keygen", "server"), command("keygen", "client")]);
  const flags = ["--key", "server.key_secret", "--allow", "client.key"];
  const server = command("serve", "--listen", "tcp://127.0.0.1:0", ...flags);
  const address = String(await once(server.stdout, "data"))
    .trim()
    .split(" ")
    .at(-1)!;
  const keys = { secret: join(cwd, "client.key_secret"), server: join(cwd, "server.key") };
  const py = await connect(address, { keys });
  const expected = pattern(bytes);
  const [name, argument] = direction === "send" ? ["digest", tensor(expected)] : ["pattern", bytes];
  return {
    call: () => py.call(`${FAR_SIDE}:${name}`, [argument]),
    consume: (result) => (typeof result === "number" ? undefined : result.dispose()),
    check: (result) => check(typeof result === "number" ? result : result.data, expected),
    async close() {
      await py.close();
      server.kill();
      await server;
      await rm(cwd, { recursive: true });
    },
  };
}
