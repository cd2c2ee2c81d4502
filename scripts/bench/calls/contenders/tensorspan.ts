import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { subscribe } from "node:diagnostics_channel";
import { type CallOptions, kwargs, type PythonWorker, spawn, type Tensor, tensor } from "tensorspan";
import { shareOfCoreAtRest } from "../../bridge/footprint.js";
import { medianOf } from "../../harness/statistics.js";
import type { Trial } from "../../harness/types.js";
import { floats, weights } from "../data.js";
import {
  BUFFER_BYTES,
  COMMON_JOBS,
  expecting,
  FLOATS,
  type Functions,
  type Jobs,
  pythonFile,
  STEPS,
  TENSOR_LENGTH,
  TENSORS,
  type Workload,
} from "../workload.js";

const FILE = pythonFile("functions.py");
const REST_SECONDS = 0.5;

interface Context {
  py: PythonWorker;
  functions: Functions;
  /** Options go to `py.call` with a target's name, and not to a function of the imported module. */
  byName: boolean;
}

type Floats = Tensor<"float32">;
type Weights = Record<string, Floats>;

function withOptions({ py, functions, byName }: Context, options: () => CallOptions): Trial {
  const [noop, target] = [functions("noop"), `${FILE}:noop`];
  return expecting(null, byName ? () => py.call(target, [], options()) : () => noop(kwargs({}, options())));
}

function double({ functions }: Context): Trial<Floats> {
  const [call, values] = [functions("double"), floats(FLOATS)];
  const [x, expected] = [tensor(values), values.map((value) => value * 2)];
  return {
    call: () => call(x) as Promise<Floats>,
    consume(y) {
      if (y.data[FLOATS - 1] !== expected[FLOATS - 1]) throw new Error("the last element of its result is wrong");
      y.dispose();
    },
    check: (y) => assert.deepEqual(y.data, expected),
  };
}

function makeWeights(): Weights {
  const lists = Object.entries(weights(TENSORS, TENSOR_LENGTH));
  return Object.fromEntries(lists.map(([name, values]) => [name, tensor(Float32Array.from(values))]));
}

function givingWeights(call: () => unknown): Trial<Weights> {
  return {
    operations: TENSORS,
    call: call as () => Promise<Weights>,
    consume: (result) => Object.values(result).forEach((each) => each.dispose()),
    check(result) {
      const lists = Object.entries(result).map(([name, each]) => [name, each.toArray()]);
      assert.deepEqual(lists, Object.entries(weights(TENSORS, TENSOR_LENGTH)));
    },
  };
}

const JOBS = {
  ...COMMON_JOBS,
  "noop-then-rest": (context) => ({
    ...COMMON_JOBS.noop(context),
    async figures() {
      const shares = [];
      // V8 compacts each heap once in a lull, which one of three periods may include.
      for (let i = 0; i < 3; i++) shares.push(await shareOfCoreAtRest(context.py, REST_SECONDS));
      return { shareAtRest: medianOf(shares) };
    },
  }),
  kwargs({ py, functions, byName }) {
    const [configure, target] = [functions("configure"), `${FILE}:configure`];
    if (byName) return expecting(3, () => py.call(target, [], { kwargs: { level: 3 } }));
    return expecting(3, () => configure(kwargs({ level: 3 })));
  },
  signal(context) {
    const { signal } = new AbortController();
    return withOptions(context, () => ({ signal }));
  },
  timeout: (context) => withOptions(context, () => ({ timeout: 30_000 })),
  async "held-callback"(context) {
    await context.functions("keep")(() => {});
    return COMMON_JOBS.noop(context);
  },
  "numpy-384": double,
  "torch-384": double,
  generator({ functions }) {
    const numbers = functions("numbers");
    async function call(): Promise<number[]> {
      const steps = [];
      for await (const step of (await numbers(STEPS)) as AsyncIterable<number>) steps.push(step);
      return steps;
    }
    return { ...expecting([...Array(STEPS).keys()], call), operations: STEPS };
  },
  buffer({ functions }) {
    const [echo, bytes] = [functions("echo"), randomBytes(BUFFER_BYTES)];
    return expecting(bytes, () => echo(bytes));
  },
  "typed-array"({ functions }): Trial<Tensor<"uint8">> {
    const [echo, bytes] = [functions("echo"), new Uint8Array(randomBytes(BUFFER_BYTES))];
    return {
      call: () => echo(bytes) as Promise<Tensor<"uint8">>,
      consume(result) {
        assert.equal(result.data.at(-1), bytes.at(-1));
        result.dispose();
      },
      check: (result) => assert.equal(Buffer.compare(result.data, bytes), 0),
    };
  },
  "tensors-both"({ functions }) {
    const [echo, argument] = [functions("echo"), makeWeights()];
    return givingWeights(() => echo(argument));
  },
  "tensors-in"({ functions }) {
    const [count, argument] = [functions("count_entries"), makeWeights()];
    return { ...expecting(TENSORS, () => count(argument)), operations: TENSORS };
  },
  "tensors-out"({ functions }) {
    const fetch = functions("weights");
    return givingWeights(() => fetch(TENSORS, TENSOR_LENGTH));
  },
} satisfies Jobs<Context>;

export interface Settings extends Workload<keyof typeof JOBS> {
  byName?: boolean;
  /** Subscribes to the report of each call. */
  subscribed?: boolean;
}

export default async function open(settings: Settings): Promise<Trial> {
  const { job, python, byName = false, subscribed = false } = settings;
  let reports = 0;
  if (subscribed) subscribe("tensorspan:call", () => reports++);
  const py = await spawn({ python, ...(job === "torch-384" && { arrays: "torch" }) });
  const module = await py.import(FILE);
  return {
    ...(await JOBS[job]({ py, functions: (name) => module[name], byName }, settings)),
    close() {
      assert.equal(reports > 0, subscribed, "the subscriber had no report");
      return py.close();
    },
  };
}
