import { findPython, packageVersions, pythonVersions } from "../harness/packages.js";
import { atMost, best, compare, counter, speedAtLeast, timeAtMost, timeUnder } from "../harness/targets.js";
import type { Case, Comparison, Results, Suite, Target } from "../harness/types.js";
import { idle, steady } from "./footprint.js";
import {
  contender,
  CROWDED,
  HTTP,
  LIVE_OBJECTS,
  OURS,
  ours,
  peerNames,
  peers,
  PLAIN,
  plain,
  SOCKET,
  ZEROMQ,
} from "./lineup.js";
import { GiB, KiB, MiB, type Workload } from "./workload.js";

const IN_FLIGHT = 1000;
const MODEL_PACKAGES = ["sentence-transformers"];

type Task = Pick<Workload, "job"> & Partial<Workload>;
/** `name` is the contender that is being judged. */
type Judge = (results: Results, name: string, workload: Workload) => Target[];

async function complete(task: Task): Promise<Workload> {
  const python = await findPython(task.job === "embed" ? MODEL_PACKAGES : undefined);
  return { bytes: 0, arrays: "numpy", python, ...task };
}

/** Every target holds with an empty heap and with a large one. */
function onBothHeaps(judge: (name: string) => Target[]): Target[] {
  return [...judge(OURS), ...judge(CROWDED).map((target) => ({ ...target, name: `${target.name}, large heap` }))];
}

function noCopies(results: Results, name: string): Target {
  return atMost(0, "Copies", counter(results, name, "copies"), "");
}

function toBestAwaited(results: Results, name: string, workload: Workload): [name: string, comparison: Comparison] {
  const peer = best(results, peerNames(workload, "awaited"));
  return [`Time, to the best awaited peer's (${peer.label})`, compare(results, name, peer.name)];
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
      const pairs = (["awaited", "all"] as const).map(
        (kind) => [OURS, best(results, peerNames(workload, kind)).name] as const,
      );
      return { results, targets: onBothHeaps((each) => judge(results, each, workload)), pairs };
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
      const targets = onBothHeaps((each) => [
        timeAtMost(1.03, "Time, to plain Python's", compare(results, each, PLAIN)),
      ]);
      return { results, targets };
    },
  };
}

const size: Case = {
  name: "size",
  title: "Round trip of a shared tensor by size, `data` read",
  async run(bench) {
    const workload = await complete({ job: "echo" });
    const results = await bench.measure(
      Object.entries({ [OURS]: 0, [CROWDED]: LIVE_OBJECTS }).flatMap(([name, liveObjects]) => [
        contender(`${name}, 4 KiB`, "tensorspan", { ...workload, bytes: 4 * KiB, liveObjects }),
        contender(`${name}, 1 GiB`, "tensorspan", { ...workload, bytes: GiB, liveObjects }),
      ]),
    );
    const targets = onBothHeaps((name) => {
      const [small, large] = [`${name}, 4 KiB`, `${name}, 1 GiB`];
      const copies = counter(results, small, "copies") + counter(results, large, "copies");
      return [
        atMost(0, "Copies", copies, ""),
        timeAtMost(1.25, "Time at 1 GiB, to 4 KiB", compare(results, large, small)),
      ];
    });
    return { results, targets };
  },
};

const inFlight: Case = {
  name: "in-flight",
  title: `Time for each of ${IN_FLIGHT} no-op calls in flight together`,
  async run(bench) {
    const workload = { ...(await complete({ job: "noop" })), inFlight: IN_FLIGHT };
    const results = await bench.measure([...ours(workload), contender(ZEROMQ, "zeromq-echo", workload)]);
    const targets = onBothHeaps((name) => [
      speedAtLeast(2, "Rate, to a bare ZeroMQ echo's", compare(results, name, ZEROMQ)),
    ]);
    return { results, targets };
  },
};

const start: Case = {
  name: "spawn",
  title: "From `spawn` to the first tensor from NumPy",
  async run(bench) {
    const [python, baseline] = [await findPython(), 'python -c "import numpy"'];
    const contenders = [OURS, baseline].map((name) => contender(name, "start", { python, bridged: name === OURS }));
    const results = await bench.measure(contenders, { seconds: 2, rounds: 12 });
    return { results, targets: [timeAtMost(2, "Time, to importing NumPy", compare(results, OURS, baseline))] };
  },
};

export const bridge: Suite = {
  name: "bridge",
  title: "The bridge",
  versions: async () => [
    ...(await pythonVersions(["numpy", "torch", "pyzmq"])),
    ...(await pythonVersions(MODEL_PACKAGES, MODEL_PACKAGES)),
    ...(await packageVersions(["pythonia", "python-shell", "node-calls-python", "pymport", "undici"])),
  ],
  cases: [
    race("noop", "Awaited no-op call", { job: "noop" }, (results, name, workload) => [
      timeAtMost(1 / 4, "Time, to a bare Unix socket's", compare(results, name, SOCKET)),
      timeUnder(1, ...toBestAwaited(results, name, workload)),
    ]),
    size,
    race("echo-4k", "Round trip of 4 KiB, `data` read", { job: "echo", bytes: 4 * KiB }, (results, name, workload) => [
      timeAtMost(1 / 3, ...toBestAwaited(results, name, workload)),
    ]),
    race("echo-1m", "Round trip of 1 MiB, `data` read", { job: "echo", bytes: MiB }),
    race("echo-64m", "Round trip of 64 MiB, `data` read", { job: "echo", bytes: 64 * MiB }, (results, name) => [
      noCopies(results, name),
      speedAtLeast(100, "Speed, to HTTP's", compare(results, name, HTTP)),
    ]),
    race("echo-1g", "Round trip of 1 GiB, `data` read", { job: "echo", bytes: GiB }),
    race("numpy-4k", "`x * 2` on 4 KiB in NumPy", { job: "double", bytes: 4 * KiB }),
    race("numpy-1m", "`x * 2` on 1 MiB in NumPy", { job: "double", bytes: MiB }),
    race("numpy-64m", "`x * 2` on 64 MiB in NumPy", { job: "double", bytes: 64 * MiB }, (results, name) => [
      noCopies(results, name),
      timeAtMost(1, "Time, to plain Python's", compare(results, name, PLAIN)),
    ]),
    race(
      "torch-64m",
      "`x * 2` on 64 MiB in PyTorch",
      { job: "double", bytes: 64 * MiB, arrays: "torch" },
      (results, name) => [
        noCopies(results, name),
        timeAtMost(0.5, "Time, to plain Python's", compare(results, name, PLAIN)),
      ],
    ),
    inFlight,
    model("train", "Training step of a small CNN on 32 images", { job: "train", bytes: 32 * 28 * 28 * 4 }),
    model("minilm", "32 sentences through all-MiniLM-L6-v2", { job: "embed" }),
    start,
    steady,
    idle,
  ],
};
