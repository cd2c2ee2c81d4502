// Each attempt is made twice by the same program: as another user, and then as the owner, to show that it could work.
import { randomUUID } from "node:crypto";
import { chownSync, existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { describe, expect, it, onTestFinished } from "vitest";
import { connect } from "../../../src/index.js";
import { startServer } from "../../connect/support.js";
import { eventually, host, listeningNames, python, start, temporaryFolder } from "../../process/support.js";
import { serve } from "../../remote/support.js";

const [OWNER, STRANGER] = [0, 65_534];
const VISITOR = fileURLToPath(new URL("visitor.py", import.meta.url));

async function visit(user, action, ...args) {
  return JSON.parse((await execa(python, [VISITOR, JSON.stringify([user, action, args])])).stdout);
}

/** Leaves a secret in a shared array of the process, and lists the paths that lead to its segments. */
async function hideSecret(py) {
  const secret = randomUUID();
  const source = `import numpy, tensorspan
hidden = tensorspan.share(numpy.frombuffer(b"${secret}", numpy.uint8))`;
  await py.call("builtins:exec", [source]);
  const pid = await py.call("os:getpid");
  const address = await py.call("builtins:eval", ["hidden.ctypes.data"]);
  const [range, , , , , name] = readFileSync(`/proc/${pid}/maps`, "utf8")
    .split("\n")
    .map((line) => line.split(/\s+/))
    .find(([each]) => address < Number.parseInt(each.split("-")[1], 16))!;
  const offset = address - Number.parseInt(range, 16);
  const descriptors = readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
  const places = [
    ["address space", `/proc/${pid}/mem`, address],
    ["name", name, offset],
    ...descriptors.filter((path) => readlinkSync(path).startsWith(name)).map((path) => ["descriptor", path, offset]),
  ];
  return { secret, places, name };
}

async function expectUnreadable(py) {
  const { secret, places, name } = await hideSecret(py);
  expect(await visit(STRANGER, "read", places, secret)).toEqual([]);
  // Where Yama is on, even the owner may not read the address space.
  const found = await visit(OWNER, "read", places, secret);
  expect(found).toContain("descriptor");
  expect(found).not.toContain("name");
  return name;
}

/** Calls with the real client, which as a stranger makes a default key of its own. */
async function callAs(user, address, folder) {
  const config = temporaryFolder();
  chownSync(config, user, user);
  const { child } = host(`
    // This loads what connecting needs, since another user may be unable to read the checkout.
    await (await T.connect(${JSON.stringify(address)})).close();
    process.setuid(${user});
    if (${user !== OWNER}) process.env.XDG_CONFIG_HOME = "${config}";
    try {
      await (await T.connect(${JSON.stringify(address)})).call("os:mkdir", [${JSON.stringify(folder)}]);
      console.log("called");
    } catch (error) {
      console.log(error.code, error.message);
    }`);
  const { stdout, stderr } = await child;
  return stdout + stderr;
}

// Only root can start a process as someone else.
describe.runIf(process.geteuid?.() === OWNER)("another user can neither call nor read", () => {
  it.each([
    ["ring", "memfd", "/memfd:tensorspan"],
    ["ring", "shm", "/dev/shm/tensorspan"],
    ["zeromq", "memfd", "/memfd:tensorspan"],
    ["zeromq", "shm", "/dev/shm/tensorspan"],
  ])("a spawned worker on %s and %s", async (transport, backing, prefix) => {
    const { py, jobs } = await start({ transport, env: { TENSORSPAN_SHM: backing } });
    expect(await expectUnreadable(py)).toContain(prefix);

    // With the ring, there is nothing to connect to.
    const names = listeningNames(py.pid);
    expect(names).toHaveLength(transport === "ring" ? 0 : 2);
    if (transport === "ring") return;
    const folder = join(temporaryFolder(), "made");
    expect(await visit(STRANGER, "call", names, folder)).toBe(0);
    expect(await jobs.echo(1)).toBe(1);
    expect(existsSync(folder)).toBe(false);
    expect(await visit(OWNER, "call", names, folder)).toBe(names.length);
    await eventually(() => expect(existsSync(folder)).toBe(true));
  });

  it("a server whose address it dials directly", async () => {
    const address = `tensorspan/${OWNER}/${(await startServer()).name}`;
    expect(await visit(STRANGER, "dial", address)).toMatchObject({
      error: "Only its own user may connect.",
      hasHungUp: true,
    });
    expect(await visit(OWNER, "dial", address)).toMatchObject({ python: expect.any(String), hasHungUp: false });
  });

  it.each([
    ["a process that serves a name", async () => (await startServer()).name, /no Python process of this user/],
    ["a remote server that was given no keys", async () => (await serve()).address, /only its own user's default key/],
  ])("%s", async (_, listen, refusal) => {
    const address = await listen();
    const folder = join(temporaryFolder(), "made");
    expect(await callAs(STRANGER, address, folder)).toMatch(new RegExp(`^ERR_CONNECT .*${refusal.source}`, "i"));
    expect(existsSync(folder)).toBe(false);
    expect(await callAs(OWNER, address, folder)).toBe("called");
    expect(existsSync(folder)).toBe(true);

    const py = await connect(address);
    onTestFinished(() => py.close());
    await expectUnreadable(py);
  });
});
