import { pool, type PythonPool, type Tensor, tensor } from "tensorspan";
import { type Example, isRight, pythonFile, type Workload } from "./workload.js";

export interface PoolInput extends Workload {
  preload: boolean;
}

export type Predict = (item: Tensor | string) => Promise<Tensor<"float32">>;

export interface ModelPool {
  workers: PythonPool;
  plain: Predict;
  batched: Predict;
}

export async function openPool({ model, preload }: PoolInput, size: number): Promise<ModelPool> {
  const file = pythonFile(model);
  const workers = await pool({ size, threads: 1, ...(preload && { preload: ["torch", file] }) });
  const { predict, predict_one: plain } = await workers.import<{
    predict(batch: Tensor | string[]): Tensor<"float32">;
    predict_one(item: Tensor | string): Tensor<"float32">;
  }>(file);
  return { workers, plain, batched: workers.batched(predict, { maxSize: 32 }) };
}

/** Rejects unless `predict` gives the example's output. */
export async function callAndCheck(predict: Predict, example: Example): Promise<void> {
  const { input } = example;
  using features = typeof input === "string" ? undefined : tensor(input);
  using output = await predict(features ?? String(input));
  if (!isRight(output.data, example)) throw new Error(`it gave a wrong answer: ${output.toString()}`);
}
