// @ts-check
// The worker thread that runs Pyodide. It is JavaScript because a thread does not get the loader of tsx or vitest, and
// it runs from src/ in the built package too.
import { Console } from "node:console";
import { readdirSync, realpathSync, statSync, writeSync } from "node:fs";
import { constants as system } from "node:os";
import { join } from "node:path";
import { Writable } from "node:stream";
import { parentPort, receiveMessageOnPort, workerData } from "node:worker_threads";
import { loadPackages } from "./packages.js";

/** @import { PyodideAPI } from "pyodide" */
/** @import { Frame, Progress, ThreadData } from "./messages.js" */

const [ALL, FRAMES, CONTROL, ENDED, UNREAD] = [0, 1, 2, 3, 4];
const SIGNAL_INTERVAL_MS = 10;
const PAGE_BYTES = 2 ** 16;
const MAX_HEAP_BYTES = 2 ** 31;
/** These folders stay Pyodide's own. */
const NOT_MOUNTED = new Set(["/dev", "/lib", "/proc", "/sys", "/usr/lib"]);

/** @type {ThreadData} */
const data = workerData;
const { counters } = data;

/** @param {Progress} progress */
function report(progress) {
  parentPort?.postMessage(progress, []);
}

/**
 * A thread that is blocked in a write cannot be terminated, so it waits for room by itself.
 * @param {number} pipe
 * @returns {(bytes: Uint8Array) => number}
 */
function writerTo(pipe) {
  return (bytes) => {
    for (let done = 0; done < bytes.length;) {
      try {
        done += writeSync(pipe, bytes, done);
      } catch (error) {
        if (!(error instanceof Error && "code" in error && error.code === "EAGAIN")) throw error;
        Atomics.wait(counters, ALL, Atomics.load(counters, ALL), 1);
      }
    }
    return bytes.length;
  };
}

let framesTaken = 0;
let controlTaken = 0;
let controlAtLastWait = 0;
let wantsReminder = false;
let lastSignal = 0;

/** The object through which Python reaches Node. python/tensorspan/_pyodide/host.py describes its members. */
const host = {
  status: data.status,
  /** @type {(seconds: number, forFrames: boolean) => void} */
  wait(seconds, forFrames) {
    const posted = Atomics.load(counters, ALL);
    const control = Atomics.load(counters, CONTROL);
    if (control === controlAtLastWait && !(forFrames && host.has_frame())) {
      Atomics.wait(counters, ALL, posted, seconds * 1000);
    }
    controlAtLastWait = control;
  },
  has_frame: () => Atomics.load(counters, FRAMES) !== framesTaken,
  /** @returns {Frame | undefined} */
  take_frame() {
    if (!host.has_frame()) return undefined;
    framesTaken = (framesTaken + 1) | 0;
    return receiveMessageOnPort(data.frames)?.message;
  },
  /** @returns {Uint8Array | undefined} */
  take_control() {
    if (Atomics.load(counters, CONTROL) === controlTaken) return undefined;
    controlTaken = (controlTaken + 1) | 0;
    return receiveMessageOnPort(data.control)?.message;
  },
  /** @param {boolean} isWanted */
  remind(isWanted) {
    wantsReminder = isWanted;
  },
  /** @param {number} size */
  allocate: (size) => new Uint8Array(size),
  /** @type {(body: Frame["body"], descriptions: string, ...buffers: Frame["buffers"]) => void} */
  send(body, descriptions, ...buffers) {
    const owned = [body, ...buffers].map(({ buffer }) => buffer);
    data.frames.postMessage({ body, descriptions, buffers }, owned);
    if (Atomics.add(counters, UNREAD, 1) === 0) parentPort?.postMessage("frames", []);
  },
};

/**
 * Python reads and then clears element 0 of its interrupt buffer, which loses a signal stored in between. This buffer
 * cannot be cleared: it repeats the signal until the handler has taken the message and has no more use for it.
 */
const interruptBuffer = {
  get 0() {
    if (!wantsReminder && Atomics.load(counters, CONTROL) === controlTaken) return 0;
    const now = performance.now();
    if (now - lastSignal < SIGNAL_INTERVAL_MS) return 0;
    lastSignal = now;
    return system.signals.SIGURG;
  },
  set 0(_) {},
};

/**
 * Gives the folders under `parent` the paths that they have in Node.
 * @param {PyodideAPI["FS"]} FS
 * @param {string} parent
 */
function mountFolders(FS, parent) {
  for (const name of readdirSync(parent)) {
    const path = join(parent, name);
    if (NOT_MOUNTED.has(path) || !isFolder(path)) continue;
    FS.mkdirTree(path);
    if (path === "/usr") mountFolders(FS, path);
    else FS.mount(FS.filesystems.NODEFS, { root: realpathSync(path) }, path);
  }
}

/** @param {string} path */
function isFolder(path) {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

/**
 * Pyodide copies buffers by signed addresses, so past 2 GiB it fails, or silently reads other bytes. This makes such an
 * allocation a `MemoryError`. It changes only this thread's `WebAssembly`.
 */
function limitHeap() {
  /** @type {{ buffer: ArrayBuffer, grow: (this: { buffer: ArrayBuffer }, pages: number) => number }} */
  const memory = Reflect.get(globalThis, "WebAssembly").Memory.prototype;
  const { grow } = memory;
  memory.grow = function (pages) {
    if (this.buffer.byteLength + pages * PAGE_BYTES >= MAX_HEAP_BYTES) throw new RangeError("The heap is full.");
    return grow.call(this, pages);
  };
}

async function main() {
  limitHeap();
  const [stdout, stderr] = [writerTo(data.stdout), writerTo(data.stderr)];
  // Pyodide reports a fatal error on the console, whose own streams would need this thread's event loop.
  const log = new Writable({ write: (chunk, _, done) => done(void stderr(chunk)) });
  globalThis.console = new Console(log);

  /** @type {typeof import("pyodide")} */
  const { loadPyodide, version } = await import(data.entry);
  const packageCacheDir = join(data.cacheDir, version);
  const pyodide = await loadPyodide({ packageCacheDir, ...(data.mirror && { packageBaseUrl: data.mirror }) });
  pyodide.setStdin({ stdin: () => null });
  pyodide.setStdout({ write: stdout });
  pyodide.setStderr({ write: stderr });

  // Packages are loaded before the folders are mounted, so that no wheel can unpack a file onto the disk.
  if (data.packages.length > 0) {
    report({ stage: "installing" });
    const reason = await loadPackages(pyodide, data.packages, packageCacheDir);
    if (reason) return report({ stage: "failed", reason });
    report({ stage: "starting" });
  }
  pyodide.FS.mkdirTree("/lib/tensorspan");
  pyodide.mountNodeFS("/lib/tensorspan", realpathSync(data.pythonPackageDir));
  pyodide.FS.chdir("/");
  mountFolders(pyodide.FS, "/");

  // Python only ever touches element 0.
  pyodide.setInterruptBuffer(/** @type {Int32Array} */ (/** @type {unknown} */ (interruptBuffer)));
  pyodide.runPython("__import__('sys').path.insert(0, '/lib/tensorspan')");
  pyodide.pyimport("tensorspan._pyodide.worker").run(host, JSON.stringify({ cwd: data.cwd, env: data.env }));
}

process.on("exit", () => Atomics.store(counters, ENDED, 1));
try {
  await main();
  process.exit(0);
} catch (error) {
  // `os._exit` throws, with its status.
  if (error instanceof Object && "status" in error && typeof error.status === "number") process.exit(error.status);
  console.error(error instanceof Error ? error.message : error);
  process.exit(1);
}
