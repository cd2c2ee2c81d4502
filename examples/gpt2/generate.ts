import { scope } from "tensorspan";
import { Cache, type Gpt2 } from "./model.js";

/** Yields the likeliest next token again and again, until the model's context is full. */
export function* generate(model: Gpt2, prompt: readonly number[]): Generator<number> {
  using cache = new Cache();
  let unread = prompt;
  do {
    const token = scope(() => Number(model.logits(model.read(unread, cache).get(-1)).argmax().item()));
    yield token;
    unread = [token];
  } while (cache.length < model.config.context);
}
