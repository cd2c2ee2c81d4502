import { readFileSync } from "node:fs";
import { findPython, packageVersions, pythonVersions } from "../harness/packages.js";
import { atLeast, atMost, best, counter, median, under } from "../harness/targets.js";
import type { Case, Results, Suite, Target } from "../harness/types.js";
import { idle, steady } from "./footprint.js";
import { contender, HTTP, OURS, ours, peerNames, peers, PLAIN, plain, SOCKET, ZEROMQ } from "./lineup.js";
import { GiB, KiB, MiB, type Workload } from "./workload.js";

const IN_FLIGHT = 1000;
const MODEL_PACKAGES = ["sentence-transformers"];

type Task = Pick<Workload, "job"> & Partial<Workload>;
type Judge = (results: Results, workload: Workload) => Target[];

async function complete(task: Task): Promise<Workload> {
  const python = await findPython(task.job === "embed" ? MODEL_PACKAGES : undefined);
  return { bytes: 0, arrays: "numpy", python, ...task };
}

function ratio(results: Results, name: string, to: string): number {
  return median(results, name) / median(results, to);
}

function noCopies(results: Results, name = OURS): Target {
  return atMost(0, "Copies", counter(results, name, "copies"), "");
}

function toBestAwaited(results: Results, workload: Workload): [name: string, measured: number] {
  const peer = best(results, peerNames(workload, "awaited"));
  return [`Time, to the best awaited peer's (${peer.label})`, median(results, OURS) / peer.median];
}

/** A case in which every peer takes part. */
function race(name: string, title: string, task: Task, judge: Judge = () => []): Case {
  return {
    name,
    title,
    async run(bench) {
      const workload = await complete(task);
      const isHuge = workload.bytes >= GiB;
      const contenders = [...ours(workload), ...peers(workload)];
      if (task.job !== "echo") contenders.push(plain(workload));
      if (task.job === "noop") contenders.push(contender(ZEROMQ, "zeromq-echo", workload));
      if (isHuge && bench.quick) return { targets: [] };
      const results = await bench.measure(contenders, isHuge ? { oneByOne: true, rounds: 3, seconds: 0.5 } : {});
      return { results, targets: judge(results, workload) };
    },
  };
}

/** A real job, which the bridge must not slow. A margin of 3% needs many short rounds. */
function model(name: string, title: string, task: Task): Case {
  return {
    name,
    title,
    async run(bench) {
      const workload = await complete({ ...task, arrays: "torch" });
      const results = await bench.measure([...ours(workload), plain(workload)], { seconds: 5, rounds: 32 });
      return { results, targets: [atMost(1.03, "Time, to plain Python's", ratio(results, OURS, PLAIN))] };
    },
  };
}

const size: Case = {
  name: "size",
  title: "Round trip of a shared tensor by size, `data` not read",
  async run(bench) {
    const [small, large] = [`${OURS}, 4 KiB`, `${OURS}, 1 GiB`];
    const workload = await complete({ job: "echo" });
    const results = await bench.measure([
      contender(small, "tensorspan", { ...workload, bytes: 4 * KiB, unread: true }),
      contender(large, "tensorspan", { ...workload, bytes: GiB, unread: true }),
    ]);
    const copies = counter(results, small, "copies") + counter(results, large, "copies");
    const growth = ratio(results, large, small);
    return { results, targets: [atMost(0, "Copies", copies, ""), atMost(1.25, "Time at 1 GiB, to 4 KiB", growth)] };
  },
};

const inFlight: Case = {
  name: "in-flight",
  title: `Time for each of ${IN_FLIGHT} no-op calls in flight together`,
  async run(bench) {
    const workload = { ...(await complete({ job: "noop" })), inFlight: IN_FLIGHT };
    const results = await bench.measure([...ours(workload), contender(ZEROMQ, "zeromq-echo", workload)]);
    return { results, targets: [atLeast(2, "Rate, to a bare ZeroMQ echo's", ratio(results, ZEROMQ, OURS))] };
  },
};

const start: Case = {
  name: "spawn",
  title: "From `spawn` to the first tensor from NumPy",
  async run(bench) {
    const [python, baseline] = [await findPython(), 'python -c "import numpy"'];
    const contenders = [OURS, baseline].map((name) => contender(name, "start", { python, bridged: name === OURS }));
    const results = await bench.measure(contenders, { seconds: 2, rounds: 12 });
    return { results, targets: [atMost(2, "Time, to importing NumPy", ratio(results, OURS, baseline))] };
  },
};

export const bridge: Suite = {
  name: "bridge",
  title: "The bridge",
  method: readFileSync(new URL("method.md", import.meta.url), "utf8"),
  versions: async () => [
    ...(await pythonVersions(["numpy", "torch", "pyzmq"])),
    ...(await pythonVersions(MODEL_PACKAGES, MODEL_PACKAGES)),
    ...(await packageVersions(["pythonia", "python-shell", "node-calls-python", "pymport", "undici"])),
  ],
  cases: [
    race("noop", "Awaited no-op call", { job: "noop" }, (results, workload) => [
      atMost(1 / 4, "Time, to a bare Unix socket's", ratio(results, OURS, SOCKET)),
      under(1, ...toBestAwaited(results, workload)),
    ]),
    size,
    race("echo-4k", "Round trip of 4 KiB, `data` read", { job: "echo", bytes: 4 * KiB }, (results, workload) => [
      atMost(1 / 3, ...toBestAwaited(results, workload)),
    ]),
    race("echo-1m", "Round trip of 1 MiB, `data` read", { job: "echo", bytes: MiB }),
    race("echo-64m", "Round trip of 64 MiB, `data` read", { job: "echo", bytes: 64 * MiB }, (results) => [
      noCopies(results),
      atLeast(100, "Speed, to HTTP's", ratio(results, HTTP, OURS)),
    ]),
    race("echo-1g", "Round trip of 1 GiB, `data` read", { job: "echo", bytes: GiB }),
    race("numpy-4k", "`x * 2` on 4 KiB in NumPy", { job: "double", bytes: 4 * KiB }),
    race("numpy-1m", "`x * 2` on 1 MiB in NumPy", { job: "double", bytes: MiB }),
    race("numpy-64m", "`x * 2` on 64 MiB in NumPy", { job: "double", bytes: 64 * MiB }, (results, workload) => {
      const peer = best(results, peerNames(workload, "all"));
      return [
        noCopies(results),
        atMost(1, "Time, to plain Python's", ratio(results, OURS, PLAIN)),
        atLeast(6, `Speed, to the best peer's (${peer.label})`, peer.median / median(results, OURS)),
      ];
    }),
    race(
      "torch-64m",
      "`x * 2` on 64 MiB in PyTorch",
      { job: "double", bytes: 64 * MiB, arrays: "torch" },
      (results) => [noCopies(results), atMost(0.5, "Time, to plain Python's", ratio(results, OURS, PLAIN))],
    ),
    inFlight,
    model("train", "Training step of a small CNN on 32 images", { job: "train", bytes: 32 * 28 * 28 * 4 }),
    model("minilm", "32 sentences through all-MiniLM-L6-v2", { job: "embed" }),
    start,
    steady,
    idle,
  ],
};
