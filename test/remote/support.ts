import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createConnection, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join as joinPath } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, onTestFinished } from "vitest";
import { connect } from "../../src/index.js";
import { fixtures } from "../conformance/kind.js";
import { python, root } from "../support.js";

// This process and all that it starts keep their default key here, and never touch the user's own.
const config = (process.env.XDG_CONFIG_HOME = mkdtempSync(joinPath(tmpdir(), "tensorspan-test-")));
afterAll(() => rmSync(config, { recursive: true }));
export const DEFAULT_KEY = joinPath(config, "tensorspan/default.key_secret");

/** Runs `python -m tensorspan` in the conformance suite's folder. */
export function command(...args) {
  const options = { cwd: fileURLToPath(fixtures), env: { PYTHONPATH: `${root}python` } };
  return execa(python, ["-m", "tensorspan", ...args], { ...options, reject: false, killSignal: "SIGKILL" });
}

/** A server on a free port of loopback. It is killed by `onEnd`. */
export async function serve(args: string[] = [], onEnd = onTestFinished) {
  const child = command("serve", "--listen", "tcp://127.0.0.1:0", ...args);
  onEnd(() => void child.kill());
  const line = await Promise.race([
    once(child.stdout, "data"),
    child.then(({ stderr }) => Promise.reject(new Error(stderr))),
  ]);
  return { child, address: /tcp:\S+/.exec(String(line))![0] };
}

/** Makes keys for a server, its client and a stranger. */
export async function makeKeys(folder) {
  const path = (name) => joinPath(folder, name);
  await Promise.all(["server", "client", "stranger"].map((name) => command("keygen", path(name))));
  return {
    path,
    flags: ["--key", path("server.key_secret"), "--allow", path("client.key")],
    keys: { secret: path("client.key_secret"), server: path("server.key") },
  };
}

/** A client that disconnects when the test ends. */
export async function join(address, options?) {
  const py = await connect(address, options);
  onTestFinished(() => py.close());
  return { py, lib: await py.import("./subjects.py") };
}

/** Stands for the network. After `stallAfter(bytes)`, a connection that carries that much more falls silent both ways. */
export async function relay(address) {
  const sockets = [];
  let allowance = Infinity;
  let onStall;
  const listener = createServer((near) => {
    const far = createConnection(Number(new URL(address).port), "127.0.0.1");
    sockets.push(near, far);
    let carried = 0;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from.setNoDelay().on("error", () => {});
      from.on("data", (chunk) => {
        if (allowance < Infinity) carried += chunk.length;
        if (carried <= allowance) to.write(chunk);
        else onStall();
      });
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    listener.close();
    for (const socket of sockets) socket.destroy();
  });
  return {
    address: `tcp://127.0.0.1:${listener.address().port}`,
    stallAfter: (bytes) => new Promise((resolve) => ([allowance, onStall] = [bytes, resolve])),
  };
}
