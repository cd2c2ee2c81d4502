// The jobs for contenders that carry only plain values. They call python/plain_values.py.
import { randomBytes } from "node:crypto";
import type { Trial } from "../harness/types.js";
import { floats, weights } from "./data.js";
import {
  BUFFER_BYTES,
  COMMON_JOBS,
  expecting,
  FLOATS,
  type Functions,
  type Jobs,
  STEPS,
  TENSOR_LENGTH,
  TENSORS,
  type Workload,
} from "./workload.js";

export interface Client {
  functions: Functions;
  withKeywords: (name: string) => (keywords: object) => unknown;
  close?: () => unknown;
}

function double(name: string): Jobs<Client>[string] {
  return ({ functions }) => {
    const [call, x] = [functions(name), floats(FLOATS)];
    const expected = x.map((value) => value * 2);
    return expecting(expected, async () => Float32Array.from((await call(Array.from(x))) as number[]));
  };
}

const JOBS = {
  ...COMMON_JOBS,
  kwargs({ withKeywords }) {
    const configure = withKeywords("configure");
    return expecting(3, () => configure({ level: 3 }));
  },
  "numpy-384": double("double_in_numpy"),
  "torch-384": double("double_in_torch"),
  generator({ functions }) {
    const [start, next] = [functions("start_numbers"), functions("next_number")];
    async function call(): Promise<unknown[]> {
      const steps = [];
      await start(STEPS);
      for (let step = await next(); typeof step === "number"; step = await next()) steps.push(step);
      return steps;
    }
    return { ...expecting([...Array(STEPS).keys()], call), operations: STEPS };
  },
  buffer({ functions }) {
    const [echo, bytes] = [functions("echo_base64"), randomBytes(BUFFER_BYTES)];
    return expecting(bytes, async () => Buffer.from((await echo(bytes.toString("base64"))) as string, "base64"));
  },
  "tensors-both"({ functions }) {
    const [echo, lists] = [functions("echo_arrays"), weights(TENSORS, TENSOR_LENGTH)];
    return { ...expecting(lists, () => echo(lists)), operations: TENSORS };
  },
  "tensors-in"({ functions }) {
    const [count, lists] = [functions("count_entries"), weights(TENSORS, TENSOR_LENGTH)];
    return { ...expecting(TENSORS, () => count(lists)), operations: TENSORS };
  },
  "tensors-out"({ functions }) {
    const fetch = functions("weights");
    return { ...expecting(weights(TENSORS, TENSOR_LENGTH), () => fetch(TENSORS, TENSOR_LENGTH)), operations: TENSORS };
  },
} satisfies Jobs<Client>;

export type PlainJob = keyof typeof JOBS;
export type PlainWorkload = Workload<PlainJob> & { sync?: boolean };

export async function plainTrial(client: Client, workload: PlainWorkload): Promise<Trial> {
  return { ...(await JOBS[workload.job](client, workload)), close: () => client.close?.() };
}
