import { chmodSync, copyFileSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join as joinPath } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { connect } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { temporaryFolder } from "../process/support.js";
import { command, join, makeKeys, serve } from "./support.js";

afterEach(() => void vi.unstubAllEnvs());

/** Makes this process, and those that it starts from here on, a user who has no key yet. Returns where that will be. */
function moveToNewHome() {
  const home = temporaryFolder();
  vi.stubEnv("XDG_CONFIG_HOME", "relative, and so ignored");
  vi.stubEnv("HOME", home);
  return joinPath(home, ".config/tensorspan/default.key_secret");
}

function expectPrivate(path) {
  const modes = [path, dirname(path)].map((each) => statSync(each).mode & 0o777);
  expect([modes, readdirSync(dirname(path))]).toEqual([[0o600, 0o700], ["default.key_secret"]]);
}

test("servers that start at once make one private key, which is the client's too", async () => {
  const path = moveToNewHome();
  const servers = await Promise.all([serve(), serve(), serve()]);
  expectPrivate(path);
  for (const { address, child } of servers) expect((await join(address)).py.pid).toBe(child.pid);
});

test("another home's client is told what to copy where, and gets in once it has", async () => {
  const theirs = moveToNewHome();
  const { address } = await serve();
  const ours = moveToNewHome();
  // These also make the client's key, all at once.
  const refusals = await Promise.all([1, 2, 3].map(() => expectRejection(connect(address), "ERR_CONNECT")));
  expect(refusals[0].message).toContain(`copy ~/.config/tensorspan/default.key_secret from its machine to ${ours}`);
  expectPrivate(ours);
  const own = await serve();
  expect((await join(own.address)).py.pid).toBe(own.child.pid);
  copyFileSync(theirs, ours);
  expect(await (await join(address)).lib.echo(1)).toBe(1);
});

test("the public half of the key admits nobody, and passes for no server", async () => {
  const path = moveToNewHome();
  const { address } = await serve();
  const other = await makeKeys(temporaryFolder());
  const half = other.path("half.key");
  writeFileSync(half, readFileSync(path, "utf8").replace(/.*secret-key.*/, ""));
  const keys = { secret: other.keys.secret, server: half };
  await expectRejection(connect(address, { keys }), "ERR_CONNECT", /does not allow this client's key/);
  const impostor = await serve(["--key", other.path("server.key_secret"), "--allow", half]);
  await expectRejection(connect(impostor.address), "ERR_CONNECT", /another key/);
});

test("both sides refuse a key that is open to others or damaged, and leave it as it is", async () => {
  const path = moveToNewHome();
  const { address } = await serve();
  const text = readFileSync(path, "utf8");
  const secret = /secret-key = "(.+)"/.exec(text)[1];
  async function expectRefusal(pattern) {
    const before = readFileSync(path, "utf8");
    const { message } = await expectRejection(connect(address), "ERR_FILE", pattern);
    const { stderr, exitCode } = await command("serve", "--listen", "tcp://127.0.0.1:0");
    expect([stderr, exitCode, readFileSync(path, "utf8")]).toEqual([`tensorspan: ${message}`, 1, before]);
    expect(message).not.toContain(secret);
  }
  chmodSync(path, 0o640);
  await expectRefusal(/open to others.* chmod 600 /);
  chmodSync(path, 0o600);
  chmodSync(dirname(path), 0o777);
  await expectRefusal(/may change its folder.* chmod 700 /);
  chmodSync(dirname(path), 0o700);
  for (const damaged of [text.slice(0, -10), text.replace(secret, "0".repeat(40))]) {
    writeFileSync(path, damaged);
    await expectRefusal(/is damaged/);
  }
});

test("both sides say so when the key cannot be made", async () => {
  const { address } = await serve();
  const path = moveToNewHome();
  mkdirSync(dirname(dirname(path)));
  writeFileSync(dirname(path), "");
  await expectRejection(connect(address), "ERR_FILE", /Cannot read or make the key .*XDG_CONFIG_HOME/);
  expect((await command("serve", "--listen", "tcp://127.0.0.1:0")).stderr).toMatch(/^tensorspan: Cannot read or make/);
});
