import type { Progress } from "../native/jobs.js";
import { interruptible } from "./signals.js";
import { escape, formatBytes } from "./text.js";

/** The options of a job, as `verify` and `convert` take them. */
export interface Watched {
  signal: AbortSignal;
  onProgress: (progress: Progress) => void;
}

/** Work that ends sooner shows no bar. */
const DELAY_MS = 150;

/** Runs `work` as `interruptible` does, with a bar on stderr where that is a terminal. Print nothing until it ends. */
export async function withProgress<T>(label: string, work: (options: Watched) => Promise<T>): Promise<T> {
  if (!process.stderr.isTTY || process.env["TERM"] === "dumb") {
    return interruptible((signal) => work({ signal, onProgress: () => {} }));
  }
  const [{ SingleBar }, { fit, widthOf }] = await Promise.all([import("cli-progress"), import("./columns.js")]);
  const bar = new SingleBar({
    clearOnComplete: true,
    // Leaves the terminal's modes alone, which a process that is killed could not put back.
    linewrap: true,
    format: (_, { progress, value, total }) => {
      // A line that reached the last column would wrap, and could not be drawn over.
      const room = (process.stderr.columns || 80) - 1;
      const figures = `${Math.floor(100 * progress)}%`.padStart(4) + `  ${formatBytes(value)} of ${formatBytes(total)}`;
      const title = fit(escape(label), Math.max(room - 42, 10));
      const length = Math.max(Math.min(room - widthOf(title) - 30, 30), 0);
      return fit(`${title} ${"█".repeat(Math.round(length * progress)).padEnd(length, "░")} ${figures}`, room);
    },
  });
  const started = performance.now();
  let isShown = false;
  const onProgress = ({ doneBytes, totalBytes }: Progress): void => {
    if (isShown) {
      bar.setTotal(totalBytes);
      bar.update(doneBytes);
    } else if (totalBytes > 0 && performance.now() - started > DELAY_MS) {
      isShown = true;
      bar.start(totalBytes, doneBytes);
    }
  };
  try {
    return await interruptible((signal) => work({ signal, onProgress }));
  } finally {
    if (isShown) bar.stop();
  }
}
