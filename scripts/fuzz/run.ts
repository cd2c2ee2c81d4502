import { existsSync, readFileSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import type { Command } from "../../src/setup/command.js";
import type { Engine, Target } from "./targets.js";

export interface Run {
  /** Holds `seeds/NAME`, and gets `corpus/NAME`, `findings/NAME-*` and `NAME.log`. */
  folder: string;
  /** Of CPU time, continuing from the kept corpus. Without it, a fixed number of inputs from a fixed seed. */
  seconds: number | undefined;
}

export interface Outcome {
  seconds: number;
  inputs: number;
  /** Counters that some input has reached: edges, or in TypeScript statements and branches. */
  coverage: number;
  /** The end of the log, if there was a finding. */
  finding: string | undefined;
}

const TICKS_PER_SECOND = 100;
const POLL_MS = 250;
const REPORTED_LINES = 60;

const LIMITS = [
  "-rss_limit_mb=2048",
  // zstd decodes a byte to 32 KiB at most, so the longest input may rightly ask for nearly this.
  "-malloc_limit_mb=768",
  // The targets limit an input's CPU time themselves. This is for one that blocks.
  "-timeout=600",
];
/** Compared values include random ids and names, and the allocator is purged by the clock. */
const REPEATABLE = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-purge_allocator_interval=-1"];

export async function runTarget(name: string, target: Target, engine: Engine, run: Run): Promise<Outcome> {
  const { folder, seconds } = run;
  const scratch = await mkdtemp(join(existsSync("/dev/shm") ? "/dev/shm" : tmpdir(), "tensorspan-fuzz-"));
  const corpus = seconds === undefined ? join(scratch, "corpus") : join(folder, "corpus", name);
  const log = join(folder, `${name}.log`);
  for (const path of [corpus, join(folder, "findings")]) await mkdir(path, { recursive: true });

  const [file, ...args] = seconds === undefined ? await withFixedAddresses(engine.command) : engine.command;
  args.push(...LIMITS, ...(seconds === undefined ? [...REPEATABLE, `-runs=${target.runs}`] : []));
  args.push(`-max_len=${target.length}`, `-artifact_prefix=${join(folder, "findings", name)}-`);
  args.push("-reload=0", "-print_funcs=0", "-print_final_stats=1", "-report_slow_units=600");
  const seeds = join(folder, "seeds", name);
  if (existsSync(`${seeds}.dict`)) args.push(`-dict=${seeds}.dict`);
  // Given the folder, libFuzzer would take them in the file system's order.
  const listed = (await readdir(seeds)).toSorted().map((seed) => join(seeds, seed));
  await writeFile(join(scratch, "seeds"), listed.join(","));
  args.push(`-seed_inputs=@${join(scratch, "seeds")}`, corpus);
  const env = { ...engine.env, TMPDIR: scratch };
  const child = execa(file, args, {
    env,
    reject: false,
    buffer: false,
    stderr: { file: log },
  });
  let used = 0;
  const timer = setInterval(() => {
    used = cpuSeconds(child.pid) ?? used;
    // libFuzzer then ends after the input that it is on, and prints its figures.
    if (seconds !== undefined && used >= seconds && child.pid !== undefined && child.exitCode === null) {
      child.kill("SIGUSR2");
    }
  }, POLL_MS);
  const { failed } = await child;
  clearInterval(timer);
  await rm(scratch, { recursive: true, force: true });

  const text = await readFile(log, "utf8");
  const last = (pattern: RegExp): number => Number([...text.matchAll(pattern)].at(-1)?.[1] ?? 0);
  const [inputs, coverage] = [last(/number_of_executed_units: (\d+)/g), last(/ cov: (\d+)/g)];
  const lines = text.split("\n").filter((line) => !/^#\d+\t/.test(line));
  const hasFailed = failed || inputs === 0 || coverage === 0;
  return { seconds: used, inputs, coverage, finding: hasFailed ? lines.slice(-REPORTED_LINES).join("\n") : undefined };
}

/** Coverage depends on addresses, through the stack's alignment and hashes of pointers. A container may forbid this. */
async function withFixedAddresses(command: Command): Promise<Command> {
  const { failed } = await execa("setarch", ["-R", "true"], { reject: false });
  return failed ? command : ["setarch", "-R", ...command];
}

/** Undefined once the process has gone. */
function cpuSeconds(pid: number | undefined): number | undefined {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
  } catch {
    return undefined;
  }
}
