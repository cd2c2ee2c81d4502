import { mkdtempSync, readdirSync, readFileSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { onTestFinished, vi } from "vitest";
import { spawn } from "../../src/index.js";
import { python, root } from "../support.js";

export { python };
export const JOBS = fileURLToPath(new URL("jobs.py", import.meta.url));
export const MiB = 2 ** 20;

/** Retries `check` until it stops throwing. The bound only keeps a broken build from hanging. */
export function eventually(check, timeout = 30_000) {
  return vi.waitFor(check, { timeout, interval: 10 });
}

/** A stream that keeps what is written to it. */
export class Capture extends Writable {
  chunks: Buffer[] = [];

  override _write(chunk, _encoding, done) {
    this.chunks.push(chunk);
    done();
  }

  get text() {
    return Buffer.concat(this.chunks).toString();
  }

  async shows(text) {
    await eventually(() => {
      if (!this.text.includes(text)) throw new Error(`"${text}" is not in the output: ${this.text}`);
    });
  }
}

/** A worker that is closed when the test ends. */
export async function start(options = {}) {
  const stdout = new Capture();
  const stderr = new Capture();
  const py = await spawn({ python, stdout, stderr, ...options });
  onTestFinished(() => py.close());
  return { py, jobs: await py.import(JOBS), stdout, stderr };
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "tensorspan-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** A file that Python waits for, so that a call lasts exactly as long as the test wants. */
export function gate() {
  const path = join(temporaryFolder(), "gate");
  return { path, open: () => writeFileSync(path, "") };
}

/** What a promise rejects with. It counts as handled from now on. */
export function failureOf(promise) {
  return promise.then(
    () => "it resolved",
    (error) => error,
  );
}

/** A zombie does not count: in a container, nothing may be there to reap an orphan. */
export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

export function resources(pid) {
  const maps = readFileSync(`/proc/${pid}/maps`, "utf8").split("\n");
  return {
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    threads: readdirSync(`/proc/${pid}/task`).length,
    segments: maps.filter((line) => /(memfd:|\/dev\/shm\/)tensorspan/.test(line)).length,
  };
}

/** The addresses at which a process listens: paths, and abstract names after an at sign. */
export function listeningNames(pid) {
  const links = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  const rows = readFileSync(`/proc/${pid}/net/unix`, "utf8")
    .split("\n")
    .map((row) => row.trim().split(/\s+/));
  return rows.filter((row) => row[3] === "00010000" && links.includes(`socket:[${row[6]}]`)).map((row) => row[7]);
}

/** Runs a program in a Node of its own, on the built package as `T`. `wrapper` is a command that runs its arguments. */
export function host(source, { env = {}, wrapper = [] as string[], ...options } = {}) {
  const prelude = `import * as T from ${JSON.stringify(`${root}dist/index.js`)}; const JOBS = ${JSON.stringify(JOBS)};`;
  const [file, ...args] = [...wrapper, process.execPath, "--input-type=module", "-e", `${prelude}\n${source}`];
  const child = execa(file, args, { env: { TENSORSPAN_PYTHON: python, ...env }, reject: false, ...options });
  const stdout = new Capture();
  child.stdout.on("data", (chunk) => stdout.write(chunk));
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, stdout };
}
