import { invalidArgument } from "../arguments.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { nodeCrypto } from "../on-use.js";
import { type CreateOptions, readOptions } from "./create.js";
import { parseDevice, place } from "./device.js";
import { dtypeInfo } from "./dtype.js";
import { checkShape } from "./shape.js";
import { adoptInScope, type Tensor } from "./tensor.js";

type RandomDType = "float16" | "bfloat16" | "float32" | "float64";

export interface RandomOptions<D extends RandomDType = RandomDType> extends CreateOptions<D> {
  /** From 0 to 2^64 - 1. It gives the same values on every machine. By default, a new one for each call. */
  seed?: number | bigint | undefined;
}

function checkSeed(seed: unknown): bigint {
  if (seed === undefined) return nodeCrypto().getRandomValues(new BigUint64Array(1))[0]!;
  const value = typeof seed === "number" && Number.isSafeInteger(seed) ? BigInt(seed) : seed;
  if (typeof value === "bigint" && value === BigInt.asUintN(64, value)) return value;
  throw invalidArgument("seed", "a safe integer or a bigint, from 0 to 2^64 - 1", seed);
}

function generate(shape: readonly number[], options: RandomOptions, isNormal: boolean): TensorId {
  const type = readOptions(options, ["dtype", "device", "seed"]) ?? dtypeInfo("float32");
  const device = parseDevice(options.device);
  return place(addon.tensorRandom(type.index, checkShape(shape), checkSeed(options.seed), isNormal), device);
}

/**
 * Random values, uniform from 0 up to but not including 1. Not for secrets.
 *
 * @example
 * rand([2, 3], { seed: 7 });
 */
export function rand<D extends RandomDType = "float32">(
  shape: readonly number[],
  options: RandomOptions<D> = {},
): Tensor<NoInfer<D>> {
  return adoptInScope(generate(shape, options, false));
}

/**
 * Random values from the normal distribution with mean 0 and variance 1. Not for secrets.
 *
 * @example
 * randn([768, 768], { dtype: "bfloat16", seed: 7 });
 */
export function randn<D extends RandomDType = "float32">(
  shape: readonly number[],
  options: RandomOptions<D> = {},
): Tensor<NoInfer<D>> {
  return adoptInScope(generate(shape, options, true));
}
