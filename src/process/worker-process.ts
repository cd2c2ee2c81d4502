import type { ChildProcess } from "node:child_process";
import { join } from "node:path";
import { isMainThread } from "node:worker_threads";
import { execa, type Options } from "execa";
import { type Interpreter, pythonPackageDir } from "../environment/index.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import type { LinkId } from "../native/bridge.js";
import { checkSpareDescriptors } from "./descriptors.js";
import { endOnExit, noticeStart, type OwnedWorker, UNKNOWN_WORK } from "./ending.js";
import { flushOutputs, Output, type OutputTarget, standardDescriptorOf } from "./output.js";
import { ReportPipe } from "./report-pipe.js";

export interface Exit {
  exitCode: number | null;
  signal: NodeJS.Signals | null;
  stderr: string;
}

export interface ProcessOptions {
  cwd: string;
  env: NodeJS.ProcessEnv | undefined;
  stdout: OutputTarget;
  stderr: OutputTarget;
  usesRing: boolean;
  endLimit: number;
  /** It serves other workers, and runs none of the user's code. */
  isGateway: boolean;
}

/** Opens all of a worker's descriptors, or none. Each list has ours and then the worker's. */
function openDescriptors(
  usesRing: boolean,
): Record<"link" | "stdout" | "stderr" | "report", [number, number]> & Record<"ring" | "control", number[]> {
  let link: [LinkId, number] | undefined;
  const opened: number[] = [];
  const openPipe = (): [number, number] => {
    const ends = addon.openPipe();
    opened.push(...ends);
    return ends;
  };
  try {
    link = addon.openLink();
    opened.push(link[1]);
    const pipes = { stdout: openPipe(), stderr: openPipe(), report: openPipe() };
    const control = usesRing ? addon.openSockets() : [];
    opened.push(...control);
    return { link, ...pipes, control, ring: usesRing ? addon.openRing(link[0]) : [] };
  } catch (error) {
    if (link) addon.closeLink(link[0]);
    for (const fd of opened) addon.closeDescriptor(fd);
    throw error;
  }
}

/** Starts a process that ends with this thread, and closes this side's copies of its descriptors. */
function startSupervised<T extends { pid?: number | undefined }>(link: LinkId, theirs: number[], start: () => T): T {
  let child: T | undefined;
  addon.expectChild(link);
  try {
    return (child = start());
  } finally {
    addon.supervise(link, child?.pid ?? 0);
    for (const fd of theirs) addon.closeDescriptor(fd);
  }
}

/** A Python process and all its descendants. Once it has reported, it keeps Node alive only when told to. */
export class WorkerProcess implements OwnedWorker {
  readonly name: string | undefined;
  readonly endLimit: number;
  readonly endsLast: boolean;
  readonly link: LinkId;
  readonly pid: number;
  /** If they have a ring: the descriptors that wake this side and that take control messages. The caller owns them. */
  readonly ring: Record<"bell" | "control", number> | undefined;
  readonly report: ReportPipe;
  /** Rejects when the process could not be started at all. */
  readonly exited: Promise<Exit>;
  readonly #child: ChildProcess;
  readonly #stdout: Output;
  readonly #stderr: Output;
  readonly #options: ProcessOptions;
  #sendShutdown: (() => void) | undefined;
  #isReaped = false;

  constructor(interpreter: Interpreter, options: ProcessOptions) {
    checkSpareDescriptors();
    const { link, stdout, stderr, report, ring, control } = openDescriptors(options.usesRing);
    this.ring = options.usesRing ? { bell: ring[0]!, control: control[0]! } : undefined;
    this.link = link[0];
    this.#stdout = new Output(stdout[0], options.stdout);
    this.#stderr = new Output(stderr[0], options.stderr);
    this.report = new ReportPipe(report[0]);
    this.#options = options;

    const theirs = [stdout[1], stderr[1], link[1], report[1], ...ring.slice(1), ...control.slice(1)];
    const boot = join(pythonPackageDir, "tensorspan", "_boot.py");
    const subprocess = startSupervised(this.link, theirs, () =>
      execa(interpreter.path, ["-u", boot, options.usesRing ? "ring" : "zeromq"], {
        cwd: options.cwd,
        env: options.env ?? {},
        // execa takes any descriptor; its types stop at 9.
        stdio: ["ignore", ...theirs] as unknown as NonNullable<Options["stdio"]>,
        // A group of its own lets its children be ended with it, and keeps the terminal's Ctrl-C for Node to decide on.
        detached: true,
        buffer: false,
        reject: false,
      }),
    );
    this.#child = subprocess;
    this.pid = subprocess.pid ?? 0;
    this.name = options.isGateway ? undefined : `Python worker ${this.pid}`;
    this.endLimit = options.endLimit;
    this.endsLast = options.isGateway;
    const disown = endOnExit(this);

    this.exited = subprocess.then((result) => {
      this.kill();
      addon.supervise(this.link, 0);
      this.#isReaped = true;
      disown();
      this.report.close();
      this.#stdout.close();
      this.#stderr.close();
      if (this.pid !== 0)
        return { exitCode: result.exitCode ?? null, signal: result.signal ?? null, stderr: this.#stderr.tail };
      const message = `Cannot start Python at ${interpreter.path} (from ${interpreter.source}): ${result.originalMessage}`;
      throw new TensorspanError("ERR_PYTHON_NOT_FOUND", message, { cause: result.cause });
    });
    // A failure to start can come before anyone awaits it.
    this.exited.catch(() => {});
  }

  /** Comes before the first call. Until then the process has nothing to finish, and this thread's end just kills it. */
  allowOrderlyEnd(sendShutdown: () => void): void {
    this.#sendShutdown = sendShutdown;
    if (isMainThread || this.#isReaped) return;
    const notice = this.name === undefined ? "" : noticeStart(this);
    const stdout = [this.#stdout.fd, standardDescriptorOf(this.#options.stdout)] as const;
    const stderr = [this.#stderr.fd, standardDescriptorOf(this.#options.stderr)] as const;
    addon.prepareForTermination(this.link, this.endLimit, notice, UNKNOWN_WORK, ...stdout, ...stderr, this.report.fd);
  }

  askToEnd(deadline: number): void {
    for (const output of [this.#stdout, this.#stderr]) output.bypassStream(deadline);
    if (this.#sendShutdown) this.#sendShutdown();
    else this.kill();
  }

  pollEnd(): boolean {
    this.#isReaped ||= addon.reapWorker(this.link);
    this.flushOutput();
    return this.#isReaped;
  }

  unfinished(): string {
    return this.report.unfinished() ?? UNKNOWN_WORK;
  }

  keepAlive(isNeeded: boolean): void {
    if (isNeeded) this.#child.ref();
    else this.#child.unref();
  }

  /** So that what Python printed before it answered comes out before whatever the answer leads to. */
  flushOutput(): void {
    flushOutputs(this.#stdout, this.#stderr);
  }

  kill(): void {
    // Once it has been reaped, its id may be another process's.
    if (this.pid === 0 || this.#isReaped) return;
    try {
      process.kill(-this.pid, "SIGKILL");
    } catch {
      // The whole group has gone already.
    }
  }
}
