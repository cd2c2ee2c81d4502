// GPT-2's forward pass.
import { cat, dispose, keep, QuantizedTensor, scope, tensor, Tensor } from "tensorspan";

export type Floats = Tensor<"float32">;

/** By their names in the original model. A layer's matrix is [outputs, inputs]. */
export type Weights = Record<string, Tensor | QuantizedTensor>;

export interface Config {
  layers: number;
  heads: number;
  /** The most tokens in a text. */
  context: number;
  epsilon: number;
}

/** Each layer's keys and values, [heads, tokens, head size], for the tokens seen so far. */
export class Cache implements Disposable {
  readonly #layers: { keys: Floats; values: Floats }[] = [];

  get length(): number {
    return this.#layers[0]?.keys.shape[1] ?? 0;
  }

  /** Adds those of new tokens, and gives all that the layer has. */
  extend(layer: number, keys: Floats, values: Floats): { keys: Floats; values: Floats } {
    const past = this.#layers[layer];
    const all = past ? { keys: cat([past.keys, keys], 1), values: cat([past.values, values], 1) } : { keys, values };
    this.#layers[layer] = keep(all);
    dispose(past);
    return all;
  }

  [Symbol.dispose](): void {
    dispose(this.#layers.splice(0));
  }
}

export class Gpt2 {
  readonly config: Config;
  readonly weights: Weights;

  constructor(config: Config, weights: Weights) {
    this.config = config;
    this.weights = weights;
  }

  /** The final state of each of `tokens`, which follow those in `cache` and are added to it. */
  read(tokens: readonly number[], cache: Cache): Floats {
    const { layers, context } = this.config;
    const start = cache.length;
    if (start + tokens.length > context) {
      throw new RangeError(`The model reads at most ${context} tokens, but got ${start + tokens.length}.`);
    }
    return scope(() => {
      let x = this.#embed(tokens).add(this.#floats("wpe.weight").narrow(0, start, tokens.length));
      const mask = causalMask(start, tokens.length);
      for (let layer = 0; layer < layers; layer++) x = scope(() => this.#block(layer, x, mask, cache));
      return this.#normalize("ln_f", x);
    });
  }

  /** How well each token of the vocabulary would follow a state. */
  logits(states: Floats): Floats {
    return scope(() => this.#project("wte.weight", states));
  }

  #embed(tokens: readonly number[]): Floats {
    const table = this.weights["wte.weight"];
    if (table instanceof QuantizedTensor) return table.dequantizeRows(tokens);
    return this.#floats("wte.weight").indexSelect(0, tokens);
  }

  #block(layer: number, input: Floats, mask: Floats, cache: Cache): Floats {
    const name = `h.${layer}`;
    const [count = 0, width = 0] = input.shape;
    const { heads } = this.config;
    const projected = this.#linear(`${name}.attn.c_attn`, this.#normalize(`${name}.ln_1`, input));
    const parts = projected.reshape([count, 3, heads, -1]).permute([1, 2, 0, 3]);
    const { keys, values } = cache.extend(layer, parts.get(1), parts.get(2));

    const queries = parts.get(0).div(Math.sqrt(width / heads));
    const attention = queries.matmul(keys.t()).add(mask).softmax(-1);
    const mixed = attention.matmul(values).transpose(0, 1).reshape([count, width]);
    const x = input.add(this.#linear(`${name}.attn.c_proj`, mixed));

    const hidden = this.#linear(`${name}.mlp.c_fc`, this.#normalize(`${name}.ln_2`, x));
    return x.add(this.#linear(`${name}.mlp.c_proj`, hidden.gelu({ approximate: "tanh" })));
  }

  #normalize(name: string, x: Floats): Floats {
    const centred = x.sub(x.mean(-1, { keepDim: true }));
    const spread = centred.sqr().mean(-1, { keepDim: true }).add(this.config.epsilon).sqrt();
    return centred
      .div(spread)
      .mul(this.#floats(`${name}.weight`))
      .add(this.#floats(`${name}.bias`));
  }

  #linear(name: string, x: Floats): Floats {
    return this.#project(`${name}.weight`, x).add(this.#floats(`${name}.bias`));
  }

  #project(name: string, x: Floats): Floats {
    const matrix = this.weights[name];
    return matrix instanceof QuantizedTensor ? matrix.matmulT(x) : x.matmul(this.#floats(name).t());
  }

  #floats(name: string): Floats {
    const weight = this.weights[name];
    if (!isFloats(weight)) throw new Error(`The model has no float32 tensor "${name}".`);
    return weight;
  }
}

function isFloats(weight: unknown): weight is Floats {
  return weight instanceof Tensor && weight.dtype === "float32";
}

/** Hides from each of `count` new tokens the ones after it. */
function causalMask(start: number, count: number): Floats {
  const length = start + count;
  const hide = (_: unknown, i: number): number => (i % length > start + Math.floor(i / length) ? -Infinity : 0);
  return tensor(Float32Array.from({ length: count * length }, hide), { shape: [count, length] });
}
