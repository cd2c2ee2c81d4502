import { OURS, peers } from "../bridge/lineup.js";
import type { Workload as TensorWorkload } from "../bridge/workload.js";
import { findPython, packageVersions, pythonVersions } from "../harness/packages.js";
import { best, compare, figure, isOurs, timeAtMost, under } from "../harness/targets.js";
import type { Case, Contender, Outcome, Results, Suite, Target } from "../harness/types.js";
import type { Settings } from "./contenders/tensorspan.js";
import { growth } from "./growth.js";
import { afterIdle, bridges, NOOP, ours, PIPE, pipe } from "./lineup.js";
import type { PlainJob } from "./plain-jobs.js";
import { BUFFER_BYTES, FLOATS } from "./workload.js";

const IDLE_MS = 2;
const BY_NAME = `${OURS} (py.call)`;
const TYPED_ARRAY = `${OURS} (typed array)`;

type Lineup = (python: string) => Contender[];
type Judge = (results: Results) => Target[];

function race(name: string, title: string, lineup: Lineup, judge: Judge, seconds = 0.4): Case {
  return {
    name,
    title,
    async run(bench) {
      const contenders = lineup(await findPython());
      const results = await bench.measure(contenders, { seconds });
      return { results, targets: judge(results), pairs: pairsOf(results, contenders) };
    },
  };
}

/** Compares us with the pipe, with the best other contender that is awaited, and with the best of all. */
function pairsOf(results: Results, contenders: readonly Contender[]): NonNullable<Outcome["pairs"]> {
  const all = contenders.map(({ name }) => name).filter((name) => !isOurs(name));
  const awaited = all.filter((name) => !name.includes("(sync"));
  return all.length > 0 ? [PIPE, best(results, awaited).name, best(results, all).name].map((peer) => [OURS, peer]) : [];
}

function everyone(job: PlainJob): Lineup {
  return (python) => [ours({ job, python }), pipe({ job, python }), ...bridges({ job, python })];
}

/** The peers pass bytes, as they do in the bridge suite, which is faster for them than lists of numbers. */
function everyoneOnBytes(job: PlainJob, task: Omit<TensorWorkload, "python">): Lineup {
  return (python) => [ours({ job, python }), pipe({ job, python }), ...peers({ ...task, python })];
}

/** For what only tensorspan has. */
function alone(job: Settings["job"]): Lineup {
  return (python) => [ours({ job, python })];
}

function toPipe(name: PlainJob, title: string, limit: number): Case {
  const judge: Judge = (results) => [timeAtMost(limit, "Time, to the JSON pipe's", compare(results, OURS, PIPE))];
  return race(name, title, everyone(name), judge, 0.8);
}

function toNoop(name: string, title: string, limit: number, lineup: Lineup): Case {
  return race(
    name,
    title,
    (python) => [ours({ job: "noop", python }, NOOP), ...lineup(python)],
    (results) => [timeAtMost(limit, "Time, to our no-op's", compare(results, OURS, NOOP))],
  );
}

/** An option can be given in two ways, and the target holds for both. */
function withOption(job: Settings["job"], title: string, lineup: Lineup): Case {
  return race(
    job,
    title,
    (python) => [ours({ job: "noop", python }, NOOP), ours({ job, python, byName: true }, BY_NAME), ...lineup(python)],
    (results) => [
      timeAtMost(1.5, "Time, to our no-op's", compare(results, OURS, NOOP)),
      timeAtMost(1.5, "Time by `py.call`, to our no-op's", compare(results, BY_NAME, NOOP)),
    ],
  );
}

function doubling(arrays: "numpy" | "torch", library: string): Case {
  const job = `${arrays}-384` as const;
  const lineup = everyoneOnBytes(job, { job: "double", bytes: FLOATS * 4, arrays });
  return toNoop(job, `\`x * 2\` on 384 floats in ${library}, \`data\` read`, 4, lineup);
}

const idleCall = race(
  "after-idle",
  `A no-op call after ${IDLE_MS} ms of idleness`,
  (python) =>
    [
      ours({ job: "noop-then-rest", python }),
      pipe({ job: "noop", python }),
      ...peers({ job: "noop", bytes: 0, arrays: "numpy", python }),
    ].map((each) => afterIdle(IDLE_MS, each)),
  (results) => [
    timeAtMost(0.6, "Time, to the JSON pipe's", compare(results, OURS, PIPE)),
    under(1, "Share of a core at rest after them, host and worker", figure(results, OURS, "shareAtRest") * 100, "%"),
  ],
);

const buffer = race(
  "buffer",
  "Round trip of an 8 MiB `Buffer`",
  (python) => [
    ours({ job: "typed-array", python }, TYPED_ARRAY),
    ...everyoneOnBytes("buffer", { job: "echo", bytes: BUFFER_BYTES, arrays: "numpy" })(python),
  ],
  (results) => [timeAtMost(8, "Time, to a typed array's", compare(results, OURS, TYPED_ARRAY))],
);

export const calls: Suite = {
  name: "calls",
  title: "Ordinary calls",
  versions: async () => [
    ...(await pythonVersions(["numpy", "torch"])),
    ...(await packageVersions(["pythonia", "python-shell", "node-calls-python", "pymport", "undici"])),
  ],
  cases: [
    toPipe("records", "Round trip of 10,000 records `{ id, label, score, box }`", 1 / 3),
    toPipe("strings", "Round trip of 10,000 short strings", 0.6),
    toPipe("dataclasses-both", "Round trip of 10,000 annotated dataclasses", 1 / 2),
    toPipe("dataclasses-in", "10,000 annotated dataclasses to Python", 1 / 2),
    toPipe("dataclasses-out", "10,000 dataclasses from Python", 1 / 2),
    idleCall,
    withOption("kwargs", "A call with a keyword argument", everyone("kwargs")),
    withOption("signal", "A no-op call with a signal", alone("signal")),
    withOption("timeout", "A no-op call with a timeout", alone("timeout")),
    toNoop("held-callback", "A no-op call while Python holds a callback", 1.5, alone("held-callback")),
    toNoop("object-flat", "Round trip of an object of four fields", 2.5, everyone("object-flat")),
    toNoop("object-record", "Round trip of one record `{ id, label, score, box }`", 2.5, everyone("object-record")),
    doubling("numpy", "NumPy"),
    doubling("torch", "PyTorch"),
    toNoop("generator", "A generator's step", 2, everyone("generator")),
    toNoop("callback", "A callback", 3, everyone("callback")),
    buffer,
    toNoop("tensors-both", "Round trip of a dict of 1,000 small tensors, for each", 1, everyone("tensors-both")),
    toNoop("tensors-in", "A dict of 1,000 small tensors to Python, for each", 1, everyone("tensors-in")),
    toNoop("tensors-out", "A dict of 1,000 small tensors from Python, for each", 1, everyone("tensors-out")),
    ...growth,
  ],
};
