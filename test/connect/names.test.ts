import { createHash } from "node:crypto";
import { rmSync } from "node:fs";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { failureOf, listeningNames } from "../process/support.js";
import { freshName, join, runPython, startPython, useServer } from "./support.js";

const server = useServer();
const NOBODY = 65534;

/** Whether the build's addresses are abstract names, and not paths. */
let hasAbstractAddresses;
beforeAll(() => void (hasAbstractAddresses = listeningNames(server.child.pid)[0].startsWith("@")));

/** As protocol/README.md gives it for a short name, with an at sign for a zero. */
function addressOf(name) {
  if (hasAbstractAddresses) return `@tensorspan/${process.geteuid!()}/${name}`;
  return `/tmp/tensorspan-${process.geteuid!()}/${createHash("sha256").update(name).digest("hex")}`;
}

/** Listens on a name's address as something other than a server of ours. It runs `prelude` just before it listens. */
async function impostor(greeting, prelude = "") {
  const name = freshName();
  const address = addressOf(name);
  if (!hasAbstractAddresses) onTestFinished(() => rmSync(address));
  const source = `import os, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1].replace("@", "\\0"))
${prelude}
listener.listen()
print("listening", flush=True)
client, _ = listener.accept()
try:
    client.send(sys.argv[2].encode())
    print("received", client.recv(1))
except ConnectionError:
    print("received", b"")`;
  return { name, ...(await startPython(["-c", source, address, greeting])) };
}

test("lists the names being served when asked for another", async () => {
  const error = await expectRejection(connect(freshName()), "ERR_CONNECT", /tensorspan\.serve/);
  expect(error.message).toContain(server.name);
});

test("refuses a name that is in use, and bad names and options, on both sides", async () => {
  const { py } = await join(server);
  const serve = async (name) => (await failureOf(py.call("tensorspan:serve", [name]))).message;
  expect(await serve(server.name)).toMatch(/being served already/);
  for (const name of ["", "a\0b", "a\nb", "\ud800", 7]) {
    await expectRejection(connect(name as string), "ERR_INVALID_ARGUMENT");
    expect(await serve(name)).toMatch(/Expected the name/);
  }
  await expectRejection(connect("http://name"), "ERR_UNSUPPORTED");
  expect(await serve("tcp://name")).toMatch(/remote addresses/);
  await expectRejection(connect(server.name, { array: "torch" } as any), "ERR_INVALID_ARGUMENT");
});

test.each(["modèle 学習/1", "long".repeat(100)])(
  "serves and frees a name that is long or not ASCII (%#)",
  async (text) => {
    const { py } = await join(server);
    const name = text + freshName();
    using second = await py.call("tensorspan:serve", [name]);
    expect(await second.name).toBe(name);
    expect((await join({ name })).py.pid).toBe(py.pid);
    await expectRejection(connect(`${name}x`), "ERR_CONNECT");
    await second.close();
    await expectRejection(connect(name), "ERR_CONNECT");
  },
);

test("does not keep Python alive", async () => {
  const result = await runPython(["-c", "import sys, tensorspan; tensorspan.serve(sys.argv[1])", freshName()]);
  expect(result).toMatchObject({ exitCode: 0, stdout: "", stderr: "" });
});

test("refuses a server of another protocol", async () => {
  const { name } = await impostor('{"protocol": 999}\n');
  await expectRejection(connect(name), "ERR_PROTOCOL", /speaks protocol 999/);
});

test("gives up on a server that does not answer", async () => {
  await expectRejection(connect((await impostor("")).name, { timeout: 50 }), "ERR_TIMEOUT");
  const signal = AbortSignal.timeout(50);
  expect(await failureOf(connect((await impostor('{"protocol": 2}')).name, { signal }))).toBe(signal.reason);
});

test("lets others connect while a client stalls in the handshake", async () => {
  const source = `import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1].replace("@", "\\0"))
print(client.recv(4096), flush=True)
sys.stdin.read()`;
  await startPython(["-c", source, addressOf(server.name)]);
  expect(await (await join(server)).py.call("os:getpid")).toBe(server.child.pid);
});

// Only root can start a process as someone else.
describe.runIf(process.geteuid?.() === 0)("another user", () => {
  test("cannot connect", async () => {
    const source = `import os, socket, sys
os.setuid(${NOBODY})
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1].replace("@", "\\0"))
print(client.recv(4096).decode(), client.recv(1))`;
    const { stdout, stderr } = await runPython(["-c", source, addressOf(server.name)]);
    if (hasAbstractAddresses) expect(stdout).toMatch(/Only its own user may connect.*\n b''$/);
    else expect(stderr).toMatch(/PermissionError/);
  });

  test("is sent nothing when it holds the name", async () => {
    const { name, child } = await impostor('{"protocol": 2}\n', `os.setuid(${NOBODY})`);
    await expectRejection(connect(name), "ERR_CONNECT", /another user, 65534/);
    expect((await child).stdout).toBe("listening\nreceived b''");
  });
});
