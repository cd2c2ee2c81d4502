// The models, and the requests that every contender gets.
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { findPython } from "../harness/packages.js";

export const PACKAGES = [
  "torch",
  "transformers",
  "fastapi",
  "uvicorn",
  "uvloop",
  "httptools",
  "orjson",
  "mosec",
  "litserve",
];
export const CLIENTS = 64;
const EXAMPLES = 251;
const TOLERANCE = 1e-4;

const MODEL_ENV = {
  OMP_NUM_THREADS: "1",
  MKL_NUM_THREADS: "1",
  OPENBLAS_NUM_THREADS: "1",
  TOKENIZERS_PARALLELISM: "false",
  HF_HUB_DISABLE_TELEMETRY: "1",
  OTEL_SDK_DISABLED: "true",
  DO_NOT_TRACK: "1",
};
/** The variables of every contender. By then the model has been downloaded. */
export const CONTENDER_ENV = { ...MODEL_ENV, HF_HUB_OFFLINE: "1" };

/** A module of python/. */
export type Model = "mlp" | "minilm";

/** An input, and what the model gives for it in plain Python. */
export interface Example {
  input: number[] | string;
  output: number[];
}

export interface Workload {
  model: Model;
  python: string;
  examples: Example[];
}

const workloads: Partial<Record<Model, Promise<Workload>>> = {};

export function workloadOf(model: Model): Promise<Workload> {
  return (workloads[model] ??= makeWorkload(model));
}

async function makeWorkload(model: Model): Promise<Workload> {
  const python = await findPython(PACKAGES);
  const { stdout } = await execa(python, [pythonFile("make_examples"), model, String(EXAMPLES)], { env: MODEL_ENV });
  return { model, python, examples: JSON.parse(stdout) };
}

export function pythonFile(module: string): string {
  return fileURLToPath(new URL(`python/${module}.py`, import.meta.url));
}

export function isRight(output: ArrayLike<number>, example: Example): boolean {
  const isClose = (value: number, i: number): boolean => Math.abs(value - (output[i] ?? NaN)) <= TOLERANCE;
  return output.length === example.output.length && example.output.every(isClose);
}
