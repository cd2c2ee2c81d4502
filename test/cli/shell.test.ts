import { readFileSync } from "node:fs";
import { execa } from "execa";
import { expect, test } from "vitest";
import { save, tensor } from "../../src/index.js";
import { matcher } from "../../src/cli/pattern.js";
import { hollowFile, pathTo, writeByHand } from "../checkpoint/support.js";
import { eventually, python } from "../process/support.js";
import { BIN, bytesReadBy, cli, cliJson } from "./support.js";

const HOSTILE = "a\u001b]0;title\u0007\u009b2J\u007f\u202e\u2066\r\nb";
// oxlint-disable-next-line no-control-regex -- they are what it looks for
const ACTS_ON_TERMINAL = /[\u0000-\u0009\u000b-\u001f\u007f-\u009f\u202a-\u202e\u2066-\u2069]/;

function shell(script, ...args) {
  return execa("bash", ["-o", "pipefail", "-c", script, "bash", process.execPath, BIN, ...args], { reject: false });
}

test("gives help with examples, and exits with 2 for wrong usage", async () => {
  expect(await cli(["inspect", "--help"])).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("Examples:") });
  expect(await cli([])).toMatchObject({ exitCode: 2, stdout: "", stderr: expect.stringContaining("Exit codes:") });
  expect(await cli(["inspect", "x", "--stat"])).toMatchObject({
    exitCode: 2,
    stdout: "",
    stderr: "tensorspan: unknown option '--stat' (Did you mean --stats?)",
  });
});

test("reports a file that cannot be read in one line, and as JSON", async () => {
  const { exitCode, stdout, stderr, json } = await cliJson(["inspect", pathTo(HOSTILE)]);
  expect(exitCode).toBe(3);
  expect(stderr).toMatch(/^tensorspan: Cannot .*$/);
  expect(stdout + stderr).not.toMatch(ACTS_ON_TERMINAL);
  expect(json.error.code).toBe("ERR_FILE");
});

test("prints a file's names and values as text", async () => {
  const path = pathTo(`${HOSTILE}.zt`);
  const weight = tensor([NaN]);
  const value = { [HOSTILE]: weight, tied: weight, nested: { [HOSTILE]: [HOSTILE, Buffer.from(HOSTILE, "latin1")] } };
  await save(path, value, { metadata: { [HOSTILE]: HOSTILE } });
  const [tree, verified, { stdout, json }] = await Promise.all([
    cli(["inspect", path, "--stats"]),
    cli(["verify", path]),
    cliJson(["inspect", path]),
  ]);
  expect(tree.stdout).toContain(String.raw`a\u001b]0;title\u0007\u009b2J\u007f\u202e\u2066\r\nb`);
  expect(verified.exitCode).toBe(0);
  expect(tree.stdout + verified.stdout + stdout).not.toMatch(ACTS_ON_TERMINAL);
  expect(json.metadata).toEqual({ [HOSTILE]: HOSTILE });
});

test("ends quietly on a closed pipe, fills a slow one, and fails on a full disk", async () => {
  const path = pathTo("many.safetensors");
  const entries = Array.from({ length: 4000 }, (_, at) => [
    `a_rather_long_name_${at}`,
    { dtype: "U8", shape: [1], data_offsets: [at, at + 1] },
  ]);
  writeByHand(path, Object.fromEntries(entries), entries.length, []);
  const [closed, slow, full] = await Promise.all([
    shell('"$@" | head -1', "inspect", path, "--all"),
    shell('"$@" | (read -r; sleep 0.2; cat)', "inspect", path, "--all"),
    shell('"$@" > /dev/full', "inspect", path),
  ]);
  expect(closed).toMatchObject({ exitCode: 0, stderr: "", stdout: `${path} (safetensors)` });
  expect(slow.stdout.match(/a_rather_long_name/g)).toHaveLength(4000);
  expect(slow.stdout).toContain("Total: 4,000 tensors");
  expect(full).toMatchObject({ exitCode: 3, stderr: expect.stringContaining("ENOSPC") });
});

const ON_TERMINAL = `
import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b""
try:
    while chunk := os.read(terminal, 4096):
        if b"%" in chunk and b"%" not in seen:
            os.write(terminal, b"\\x03")
        seen += chunk
except OSError:
    pass
sys.stdout.buffer.write(seen)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`;

test("shows a bar on a terminal, and clears it on Ctrl-C", async () => {
  const args = ["-c", ON_TERMINAL, process.execPath, BIN, "inspect", hollowFile(2 ** 38), "--stats"];
  const { exitCode, stdout } = await execa(python, args, { reject: false, env: { TERM: "xterm" } });
  expect(exitCode).toBe(130);
  expect(stdout).toMatch(/Reading [█░]+ +\d+% .* of 256 GiB/);
  expect(stdout.slice(stdout.lastIndexOf("GiB"))).toContain("\u001b[2K");
});

test("shows no bar in a pipe, loads no ZeroMQ, and stops on SIGTERM", async () => {
  const path = hollowFile(2 ** 38);
  const child = cli(["inspect", path, "--stats"]);
  const maps = () => readFileSync(`/proc/${child.pid}/maps`, "utf8");
  await eventually(() => expect(bytesReadBy(child.pid)).toBeGreaterThan(2 ** 26));
  expect(maps()).not.toContain("zeromq");
  child.kill("SIGTERM");
  expect(await child).toMatchObject({ exitCode: 143, stdout: "", stderr: "" });
});

test.each([
  [{ CI: "1" }, false],
  [{ FORCE_COLOR: "1" }, true],
  [{ FORCE_COLOR: "1", NO_COLOR: "1" }, false],
])("with %o, colour in a pipe is %s", async (env, isColored) => {
  expect((await cli(["nonsense"], { env })).stderr.includes("\u001b[")).toBe(isColored);
});

test("matches whole parts, or with a wildcard the whole name", () => {
  const names = ["layers.1.bias", "model.layers.1.weight", "model.layers.10.bias", "layersx1", "a/(b)\n"];
  const found = (...patterns) => names.filter(matcher(patterns));
  expect(found("layers.1")).toEqual(["layers.1.bias", "model.layers.1.weight"]);
  expect(found("*.bias")).toEqual(["layers.1.bias", "model.layers.10.bias"]);
  expect(found("layers?1", "a/(b)*")).toEqual(["layersx1", "a/(b)\n"]);
});
