import { mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { connect, stats, zeros } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { runPython } from "../connect/support.js";
import { MiB, temporaryFolder } from "../process/support.js";
import { command, DEFAULT_KEY, join, makeKeys, serve } from "./support.js";

const cleanUps = [];
const onEnd = (cleanUp) => void cleanUps.push(cleanUp);
let made, keyed, plain;

beforeAll(async () => {
  const folder = mkdtempSync(`${tmpdir()}/tensorspan-test-`);
  onEnd(() => rmSync(folder, { recursive: true }));
  made = await makeKeys(folder);
  [keyed, plain] = await Promise.all([serve(made.flags, onEnd), serve(["--max-message-bytes", `${MiB}`], onEnd)]);
});
afterAll(() => cleanUps.forEach((cleanUp) => cleanUp()));

describe("keys", () => {
  test("a secret is for its owner alone, and is never replaced", async () => {
    const secret = readFileSync(made.keys.secret, "utf8");
    expect(statSync(made.keys.secret).mode & 0o777).toBe(0o600);
    expect(readFileSync(made.path("client.key"), "utf8")).not.toContain("secret-key");
    expect((await command("keygen", made.path("client"))).stderr).toMatch(/never replaced/);
    expect(readFileSync(made.keys.secret, "utf8")).toBe(secret);
  });

  test("each mismatch is named, and the server goes on", async () => {
    const refused = ({ address }, keys, message) => expectRejection(connect(address, { keys }), "ERR_CONNECT", message);
    await refused(
      keyed,
      { ...made.keys, secret: made.path("stranger.key_secret") },
      /does not allow this client's key/,
    );
    await refused(keyed, { ...made.keys, server: made.path("stranger.key") }, /keys\.server is its key/);
    await refused(keyed, undefined, /needs keys/);
    await refused(plain, made.keys, /started with keys/);
    const { py } = await join(keyed.address, { keys: { ...made.keys, secret: readFileSync(made.keys.secret) } });
    expect(await py.call("os:getpid")).toBe(keyed.child.pid);
  });

  test("a folder of keys is allowed whole", async () => {
    const own = await makeKeys(temporaryFolder());
    mkdirSync(own.path("clients"));
    for (const name of ["client.key", "stranger.key"]) renameSync(own.path(name), own.path(`clients/${name}`));
    const { address } = await serve(["--key", own.path("server.key_secret"), "--allow", own.path("clients")]);
    for (const secret of [own.keys.secret, own.path("stranger.key_secret")]) {
      const { lib } = await join(address, { keys: { ...own.keys, secret } });
      expect(await lib.echo(1)).toBe(1);
    }
  });

  test("a bad key is refused without being quoted", async () => {
    const attempt = (secret) => connect(keyed.address, { keys: { ...made.keys, secret } });
    await expectRejection(attempt(made.path("client.key")), "ERR_INVALID_ARGUMENT", /no secret key/);
    const key = /secret-key = "(.+)"/.exec(readFileSync(made.keys.secret, "utf8"))[1];
    expect((await expectRejection(attempt(key), "ERR_FILE")).message).not.toContain(key);
    const { stderr } = await command("serve", `--key=${key}`, "--allow", made.path("client.key"));
    expect(stderr).toContain("Cannot read a key from the path given");
  });

  test("a server's key needs a list of clients", async () => {
    expect((await command("serve", "--key", made.path("server.key_secret"))).stderr).toMatch(/both --key and --allow/);
  });
});

describe("without keys", () => {
  test("only loopback may be listened on", async () => {
    const { stdout } = await runPython([
      "-c",
      `
from tensorspan._remote.address import DEFAULT, resolve
for address in (DEFAULT, "tcp://localhost:0", "tcp://[::1]:1", "tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1", "tcp://eth0:1"):
    try:
        print(resolve(address, has_keys=False))
    except Exception as error:
        print("refused" if "without keys" in str(error) else error)`,
    ]);
    expect(stdout.split("\n")).toEqual([
      "tcp://127.0.0.1:7347",
      "tcp://127.0.0.1:*",
      "tcp://[::1]:1",
      ...Array(4).fill("refused"),
    ]);
  });
});

describe("addresses", () => {
  test.each(["tcp://", "tcp://127.0.0.1", "tcp://127.0.0.1:0", "tcp://127.0.0.1:70000"])(
    "%s is refused",
    async (address) => {
      await expectRejection(connect(address), "ERR_INVALID_ARGUMENT", /tcp:\/\/HOST:PORT/);
    },
  );

  test("a port that is taken is reported", async () => {
    expect((await command("serve", "--listen", plain.address)).stderr).toMatch(/Cannot listen on .*in use/);
  });
});

describe("limits", () => {
  test("a call past the server's is refused before anything is copied", async () => {
    const { lib } = await join(plain.address);
    using large = zeros([MiB]);
    const { copies } = stats();
    await expectRejection(lib.echo(large), "ERR_TOO_LARGE", /--max-message-bytes of 1048576/);
    await expectRejection(lib.echo("x".repeat(MiB)), "ERR_TOO_LARGE", /--max-message-bytes/);
    expect(stats().copies).toBe(copies);
    // A Buffer is copied at the call, as a typed array is.
    await expectRejection(lib.echo(Buffer.alloc(MiB)), "ERR_TOO_LARGE", /--max-message-bytes/);
    expect(await lib.echo(1)).toBe(1);
  });

  test("a result or an error past the client's fails only its call", async () => {
    const { lib } = await join(plain.address, { maxMessageBytes: 65_536 });
    await expectRejection(lib.evaluate("np.zeros(100_000)"), "ERR_TOO_LARGE", /maxMessageBytes of 65536/);
    await expectRejection(lib.evaluate("{}['x' * 100_000]"), "ERR_TOO_LARGE", /maxMessageBytes/);
    expect(await lib.echo(1)).toBe(1);
  });

  test.each([
    ["announces a terabyte", `[b"\\1", struct.pack("<5Q", 1, 0, 0, 2**40, 2**40)]`, "ERR_TOO_LARGE"],
    ["has sizes that do not add up", `[b"\\1", struct.pack("<5Q", 1, 0, 0, 8, 2**40)]`, "ERR_PROTOCOL"],
    ["sends a chunk of no frame", `[b"\\2", b"data"]`, "ERR_PROTOCOL"],
    ["acknowledges what was not sent", `[b"\\3", struct.pack("<Q", 9)]`, "ERR_PROTOCOL"],
  ])("a client that %s is dismissed", async (_, message, code) => {
    const { stdout } = await runPython([
      "-c",
      `
import struct, zmq, zmq.auth
socket = zmq.Context().socket(zmq.DEALER)
socket.curve_publickey, socket.curve_secretkey = public, _ = zmq.auth.load_certificate("${DEFAULT_KEY}")
socket.curve_serverkey = public
socket.connect("${plain.address}")
socket.send_multipart([b"\\0", b'{"protocol": 2, "maxMessageBytes": 65536}'])
socket.send_multipart(${message})
while (parts := socket.recv_multipart())[0] != b"\\7":
    pass
print(parts[1].decode())`,
    ]);
    expect(JSON.parse(stdout).code).toBe(code);
    expect(await (await join(plain.address)).lib.echo(1)).toBe(1);
  });
});
