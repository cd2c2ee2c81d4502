import { statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { convert } from "../../src/index.js";
import { differingTensors, llama, MIXES, perplexity, useModels } from "../checkpoint/llama-cpp.js";

// Most of SmolLM2's rows take a fallback type, and all of GPT-2's fit the K types.
describe.for(["smollm2", "distilgpt2"])("%s", (model) => {
  const file = useModels(model);

  test.for([...MIXES, "f32", "bf16"])("in %s has llama-quantize's values, size and perplexity", async (type) => {
    const dtype = { f32: "float32", bf16: "bfloat16" }[type];
    await llama("quantize", file(model), file("theirs"), type, 2);
    await convert(file(model), file("ours"), { ...(dtype ? { dtype } : { quantize: type }), sync: false });
    expect(await differingTensors(file("ours"), file("theirs"))).toEqual([]);
    expect(statSync(file("ours")).size / statSync(file("theirs")).size).toBeCloseTo(1, 4);
    const [ours, theirs] = await Promise.all([perplexity(file("ours"), 96), perplexity(file("theirs"), 96)]);
    expect(ours / theirs).toBeCloseTo(1, 4);
  });
});
