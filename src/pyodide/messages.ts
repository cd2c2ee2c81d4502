// What the main thread and thread.js exchange.
import type { MessagePort } from "node:worker_threads";

export interface Frame {
  body: Uint8Array<ArrayBuffer>;
  /** The dtype and the shape of each tensor, as JSON. */
  descriptions: string;
  /** The elements of each tensor, in row-major order. */
  buffers: Uint8Array<ArrayBuffer>[];
}

/** The thread tells how far it has got. Its only other message is `"frames"`, when it has posted one and none was unread. */
export type Progress = { stage: "installing" | "starting" } | { stage: "failed"; reason: string };

/** How the thread is reached. It never returns to its event loop, so it polls the ports and sleeps on a counter. */
export interface ThreadChannels {
  frames: MessagePort;
  control: MessagePort;
  /**
   * Three counts of what has been posted to the thread (all messages, frames, control messages), 1 once the thread has
   * ended, and the number of the thread's frames that are unread.
   */
  counters: Int32Array;
  status: Float64Array;
}

export interface ThreadData extends ThreadChannels {
  /** The file of the package `pyodide` to import. */
  entry: string;
  /** The packages to load, as names, URLs and absolute paths. */
  packages: string[];
  cacheDir: string;
  /** Where named packages come from, if not from where Pyodide gets them. */
  mirror: string | undefined;
  pythonPackageDir: string;
  cwd: string;
  env: Record<string, string>;
  /** The write ends of two pipes, for `writeSync`. They never block, and the addon closes them. */
  stdout: number;
  stderr: number;
}
