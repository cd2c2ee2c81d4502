import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, it } from "vitest";
import { root } from "../../support.js";
import { buildDir, onHardware, takeViolations } from "../support.js";

const run = (bug) => execa("sh", ["-c", 'ulimit -c 0; exec "$0" "$1"', client, bug], { reject: false });
const client = join(buildDir, "test_driver_client");

describe.skipIf(onHardware)("the test driver", () => {
  it("lets a correct client through", async () => {
    expect(await run("none")).toMatchObject({ exitCode: 0, stdout: "12345678" });
  });

  it.each([
    ["no-upload-wait", "cdcdcdcd", ["cuMemcpyDtoHAsync_v2: races with pending work"]],
    ["no-download-wait", "0", []],
    ["reused-source", "bad", []],
    ["early-free", "0", ["cuMemFree_v2: work on this memory is still pending"]],
    ["no-push", "error 201", ["cuStreamCreate: no context is current"]],
    ["no-pop", "12345678", ["never popped"]],
  ])("exposes the bug %s", async (bug, output, violations) => {
    expect((await run(bug)).stdout).toBe(output);
    expect(takeViolations()).toEqual(violations.map((text) => expect.stringContaining(text)));
  });

  it("faults when the host reads device memory", async () => {
    expect((await run("host-access")).signal).toBe("SIGSEGV");
  });

  it("fails a test whose child process broke a rule", async () => {
    const args = ["run", "--config", "test/gpu/driver/careless.config.ts"];
    const { exitCode, all } = await execa("vitest", args, { cwd: root, preferLocal: true, reject: false, all: true });
    expect(all).toMatch(/violations of CUDA's rules.*cuMemFree_v2: work on this memory is still pending/s);
    expect(exitCode).toBe(1);
  });
});
