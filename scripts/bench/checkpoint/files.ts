// Each file is made when a case first needs it, by the format's own library, and lasts until the process ends.
import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { findPython } from "../harness/packages.js";
import { pythonFile, type Weights } from "./job.js";

/** The peers that cannot share the checkout's environment. */
export const ZTENSOR_2: readonly string[] = ["ztensor==2.1.2"];
export const ZTENSOR_1: readonly string[] = ["ztensor==1.2.3"];
export const MEGA: readonly string[] = ["megatensors==0.0.5", "tensorplay==1.0.0"];

const SIZES = {
  large: { count: 64, side: 2048 },
  small: { count: 50_000, side: 32 },
  fewer: { count: 5000, side: 32 },
};
export type Size = keyof typeof SIZES;

/** By the ending of their names, as in python/make.py, with the environment that makes them. */
const KINDS = {
  safetensors: undefined,
  pt: undefined,
  "v2.zt": ZTENSOR_2,
  "v2-zstd.zt": ZTENSOR_2,
  "v1.zt": ZTENSOR_1,
  "v1-zstd.zt": ZTENSOR_1,
  mega: MEGA,
  "zstd.mega": MEGA,
  weights: undefined,
};
export type Kind = keyof typeof KINDS;

const made = new Map<string, Promise<unknown>>();
let folder: string | undefined;

export function temporary(name: string): string {
  if (!folder) {
    const created = (folder = mkdtempSync(join(tmpdir(), "tensorspan-bench-")));
    // A contender may still be writing into it.
    process.on("exit", () => rmSync(created, { recursive: true, force: true, maxRetries: 5 }));
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
      process.on(signal, () => process.exit(128 + constants.signals[signal]));
    }
  }
  return join(folder, name);
}

/** The files that hold one set of weights. */
export class Files {
  readonly weights: Weights;
  readonly #size: Size;

  constructor(size: Size, shrink: number) {
    const { count, side } = SIZES[size];
    const shape =
      size === "large"
        ? { count, side: Math.round(side / Math.sqrt(shrink)) }
        : { count: Math.round(count / shrink), side };
    this.#size = size;
    this.weights = { path: this.path("weights"), ...shape };
  }

  path(kind: Kind): string {
    return temporary(`${this.#size}.${kind}`);
  }

  async make(kind: Kind): Promise<void> {
    const path = this.path(kind);
    if (!made.has(path)) made.set(path, this.#write(kind));
    await made.get(path);
  }

  /** The kernel splits the large pages of a cached file that lies idle, after which it maps several times slower. */
  async cacheAlike(kinds: readonly Kind[]): Promise<void> {
    const python = await findPython();
    for (const kind of kinds.filter((each) => made.has(this.path(each)))) {
      await execa(python, [
        pythonFile("make.py"),
        JSON.stringify({ kind: "existing", path: this.path(kind), weights: null }),
      ]);
    }
  }

  async #write(kind: Kind): Promise<void> {
    if (kind !== "weights") await this.make(kind === "zstd.mega" ? "safetensors" : "weights");
    const job = JSON.stringify({ kind, path: this.path(kind), weights: this.weights });
    await execa(await findPython(KINDS[kind]), [pythonFile("make.py"), job]);
  }
}
