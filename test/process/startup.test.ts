import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { spawn } from "../../src/index.js";
import { failureOf, host, isRunning, listeningNames, python, start, temporaryFolder } from "./support.js";

function executable(text) {
  const path = join(temporaryFolder(), "python");
  writeFileSync(path, text, { mode: 0o755 });
  return path;
}

describe("spawn()", () => {
  it("names the packages that a bare Python lacks, and the command that installs them", async () => {
    const folder = temporaryFolder();
    await execa(python, ["-m", "venv", "--without-pip", folder]);
    const failure = await failureOf(spawn({ python: folder }));
    expect(failure.code).toBe("ERR_MISSING_MODULE");
    expect(failure.message).toContain(join(folder, "bin/python"));
    expect(failure.message).toMatch(/lacks pyzmq, msgspec.* Run: \S+/);
  });

  it.each(["ring", "zeromq"])("starts on %s in a folder that has a json.py", async (transport) => {
    const cwd = temporaryFolder();
    writeFileSync(join(cwd, "json.py"), "raise SystemExit(9)");
    const { py } = await start({ cwd, transport });
    expect(await py.call("json:dumps", [[1]])).toBe("[1]");
  });

  it("reports an executable that is not Python, with what it said", async () => {
    const path = executable("#!/bin/sh\necho unknown option >&2\nexit 64\n");
    const failure = await failureOf(spawn({ python: path, stderr: "ignore" }));
    expect(failure).toMatchObject({ code: "ERR_WORKER_EXITED", exitCode: 64, stderr: "unknown option\n" });
    expect(failure.message).toContain(`while starting with ${path}`);
  });

  it.each(["sleep 600", "sleep 600 3>&-"])("gives up on an executable that runs `%s`, and ends it", async (command) => {
    const path = executable(`#!/bin/sh\necho $$ >&2\nexec ${command}\n`);
    const failure = await failureOf(spawn({ python: path, stderr: "ignore", startTimeout: 500 }));
    expect(failure).toMatchObject({ code: "ERR_TIMEOUT", cause: { stderr: expect.stringMatching(/^\d+\n$/) } });
    expect(failure.message).toContain(path);
    expect(isRunning(Number(failure.cause.stderr))).toBe(false);
  });

  it("rejects, and lets Node go on, when the system cannot run the file", async () => {
    const path = executable("#!/nonexistent/python\n");
    const { child } = host(`await T.spawn({ python: ${JSON.stringify(path)} }).catch((e) => console.log(e.code));`);
    expect(await child).toMatchObject({ exitCode: 0, stdout: "ERR_PYTHON_NOT_FOUND", stderr: "" });
  });

  it("rejects, and lets Node exit, when shared memory is misconfigured", async () => {
    const { child } = host("await T.spawn().catch((e) => console.log(e.message));", {
      env: { TENSORSPAN_SHM: "disk" },
    });
    expect(await child).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('"memfd" or "shm"') });
  });

  it("rejects with the fix, and loses no descriptor, however few are free", async () => {
    const source = `import fs from "node:fs";
      await (await T.spawn()).close();
      const taken = [];
      try {
        for (;;) taken.push(fs.openSync("/dev/null"));
      } catch {}
      for (let py; !py; ) {
        fs.closeSync(taken.pop());
        py = await T.spawn().catch((error) => console.log(error.code, error.message.includes("ulimit -n")));
        if (py) console.log(await py.call("builtins:len", [T.ones([3])]));
      }`;
    const result = await host(source, { wrapper: ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh"] }).child;
    expect(result).toMatchObject({ exitCode: 0, stderr: "", stdout: expect.stringMatching(/^(ERR_SYSTEM true\n)+3$/) });
  });

  it.each([
    [{ cwd: "/nonexistent" }, "cwd"],
    [{ gracePeriod: -1 }, "gracePeriod"],
    [{ startTimeout: "1s" }, "startTimeout"],
    [{ arrays: "pandas" }, "arrays"],
    [{ env: "A=1" }, "env"],
    [{ stdout: "pipe" }, "stdout"],
    [{ stderr: { write() {} } }, "stderr"],
    [{ pyhton: "python3" }, "pyhton"],
  ])("refuses the options %j", async (options: any, name) => {
    await expect(spawn(options)).rejects.toMatchObject({
      code: "ERR_INVALID_ARGUMENT",
      message: expect.stringContaining(name),
    });
  });

  it("applies cwd and env, and lets a file import its sibling", async () => {
    const cwd = temporaryFolder();
    mkdirSync(join(cwd, "lib"));
    writeFileSync(join(cwd, "lib/sibling.py"), "import os\nGREETING = os.environ['GREETING']\n");
    writeFileSync(join(cwd, "lib/main.py"), "import sibling\ndef greet():\n    return sibling.GREETING\n");
    const { py } = await start({ cwd, env: { GREETING: "hello" } });
    expect(await py.call("./lib/main.py:greet")).toBe("hello");
  });
});

// ZeroMQ greets a peer that it accepts, and hangs up on one that it does not. An address that is a path has
// permissions too.
const CLIENT = `
import os, socket, sys
os.setuid(int(sys.argv[1]))
for name in sys.argv[2:]:
    with socket.socket(socket.AF_UNIX) as client:
        try:
            client.connect(name.replace("@", "\\0"))
            print("greeted" if client.recv(1) else "refused")
        except PermissionError:
            print("refused")
`;

// Only root can become another user.
it.runIf(process.getuid!() === 0)("keeps other users out of a worker's sockets", async () => {
  const { py, jobs } = await start({ transport: "zeromq" });
  const names = listeningNames(py.pid);
  const answersTo = async (user) => (await execa(python, ["-c", CLIENT, user, ...names], { lines: true })).stdout;
  expect(names.length).toBeGreaterThan(0);
  expect(await answersTo("65534")).toEqual(names.map(() => "refused"));
  expect(await jobs.echo(1)).toBe(1);
  expect(await answersTo("0")).toEqual(names.map(() => "greeted"));
});
