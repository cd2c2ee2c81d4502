import { statSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { convert } from "../../src/index.js";
import { cli } from "../cli/support.js";
import { differingTensors, llama, metadataIn, MIXES, perplexity, typesIn, useModels } from "./llama-cpp.js";

const RUNNABLE = ["llama", "odd", "mixtral", "gpt2", "mamba", "rwkv"];
const OUTLINES = ["llama-32", "llama-80", "llama-80-grouped", "qwen2-80", "falcon", "experts-8", "shared-experts"];
const sync = false;

describe("with llama.cpp", { tags: "network", timeout: 600_000 }, () => {
  const file = useModels(...RUNNABLE, ...OUTLINES, "bert", "smollm2");

  async function expectSameTypes(model, quantize) {
    await llama("quantize", file(model), file("theirs"), quantize, 2);
    await convert(file(model), file("ours"), { quantize, sync });
    expect(await typesIn(file("ours")), `in ${quantize}`).toEqual(await typesIn(file("theirs")));
    expect(await metadataIn(file("ours")), `in ${quantize}`).toEqual(await metadataIn(file("theirs")));
  }

  async function expectSameModel(model, quantize) {
    await expectSameTypes(model, quantize);
    expect(await differingTensors(file("ours"), file("theirs")), `in ${quantize}`).toEqual([]);
  }

  test("each mix has llama-quantize's types and values", async () => {
    for (const mix of MIXES) await expectSameModel("llama", mix);
  });

  test.for(["portable", "avx2"])("so do the K types with the instruction set %s", async (isa) => {
    // Between them, these have all five.
    for (const mix of ["q2_k", "q5_k_m"]) {
      await llama("quantize", file("llama"), file("theirs"), mix, 2);
      const args = ["convert", file("llama"), file("ours"), "--quantize", mix, "--force"];
      expect(await cli(args, { env: { TENSORSPAN_ISA: isa } })).toMatchObject({ exitCode: 0 });
      expect(await differingTensors(file("ours"), file("theirs"))).toEqual([]);
    }
  });

  test.for([...RUNNABLE.slice(1), "bert"])("so do two mixes of %s", async (model) => {
    for (const mix of ["q3_k_m", "q4_k_m"]) await expectSameModel(model, mix);
  });

  // Three of the names are short for "_m" mixes.
  test.for(OUTLINES)("the K mixes of %s have llama-quantize's types", async (model) => {
    const names = ["q2_k", "q3_k_s", "q3_k", "Q3_K_L", "q4_k_s", "Q4_K", "q5_k"];
    for (const name of names) await expectSameTypes(model, name);
  });

  test.for(["llama", "llama-32", "llama-80-grouped"])(
    "q2_k_s of %s has the types that llama-quantize plans",
    async (model) => {
      // It makes this mix only with an importance matrix.
      const plan = await llama("quantize", "--dry-run", file(model), "q2_k_s");
      const planned = [...plan.matchAll(/\] (\S+) +- .*MiB \((\w+)\)/g)].map(([, name, type]) => [
        name,
        type.toLowerCase(),
      ]);
      await convert(file(model), file("ours"), { quantize: "q2_k_s", sync });
      const types = Object.entries(await typesIn(file("ours"))).filter(([, type]) => type !== "float32");
      expect(Object.fromEntries(types)).toEqual(Object.fromEntries(planned));
    },
  );

  test.for(RUNNABLE)("%s runs after each cast, mix and trip through another format", async (model) => {
    const original = await perplexity(file(model));
    const expectLike = async (most, ...steps) => {
      let source = file(model);
      for (const [extension, options] of steps) {
        await convert(source, file("ours", extension), { ...options, sync });
        source = file("ours", extension);
      }
      const change = Math.abs(Math.log(await perplexity(source)) / Math.log(original) - 1);
      expect(change, `after ${JSON.stringify(steps)}`).toBeLessThanOrEqual(most);
    };
    for (const dtype of ["float16", "bfloat16", "float32"]) await expectLike(0.01, ["gguf", { dtype }]);
    await expectLike(0.1, ["gguf", { quantize: "q4_0" }]);
    await expectLike(0.2, ["gguf", { quantize: "q2_k_s", dtype: "bfloat16" }]);
    await expectLike(0.1, ["gguf", { quantize: "q8_0" }], ["gguf", { quantize: "q4_k_m", dequantize: true }]);
    await expectLike(0.1, ["gguf", { quantize: "q6_k" }], ["gguf", { dequantize: true, dtype: "bfloat16" }]);
    const others = model === "llama" ? ["pt", "mega", "npz"] : [];
    for (const extension of others) await expectLike(0, [extension, {}], ["gguf", {}]);
    await expectLike(0.01, ["safetensors", { dtype: "bfloat16" }], ["gguf", {}]);
    await expectLike(0.01, ["safetensors", { dtype: "float64" }], ["gguf", {}]);
    await expectLike(0.02, ["zt", { quantize: "q8_1" }], ["gguf", {}]);
  });

  test("an encoder runs after a cast", async () => {
    await convert(file("bert"), file("ours"), { dtype: "bfloat16", sync });
    await expect(llama("embedding", "-m", file("ours"), "-p", "hello", "-t", 1)).resolves.toBeTypeOf("string");
  });

  test("splits run at each alignment, and llama.cpp's splits convert", async () => {
    const original = await perplexity(file("llama"));
    for (const alignment of [32, 64, 4096]) {
      await convert(file("llama"), file("split"), { alignment, maxShardSize: 1_000_000, sync });
      expect(await perplexity(file("split-00001-of-00002"))).toBe(original);
    }
    await llama("gguf-split", "--split-max-tensors", 12, file("llama"), file("parts").replace(/\.gguf$/, ""));
    await convert(file("parts-00001-of-00002"), file("ours"), { sync });
    expect(await perplexity(file("ours"))).toBe(original);
  });

  test("llama.cpp reads the metadata that the command was given as text", async () => {
    const pairs = [
      "general.alignment=64",
      "llama.context_length=128",
      "tokenizer.ggml.add_bos_token=false",
      "llama.rope.freq_base=100",
    ];
    const flags = pairs.flatMap((pair) => ["--metadata", pair]);
    expect(await cli(["convert", file("llama"), file("edited"), ...flags])).toMatchObject({ exitCode: 0 });
    expect(await perplexity(file("edited"))).not.toBe(await perplexity(file("llama")));
  });

  test("a published model in q4_k_m has llama-quantize's size and perplexity", async () => {
    await expectSameModel("smollm2", "q4_k_m");
    expect(statSync(file("ours")).size / statSync(file("theirs")).size).toBeCloseTo(1, 3);
    const [ours, theirs] = await Promise.all([perplexity(file("ours"), 128), perplexity(file("theirs"), 128)]);
    expect(ours / theirs).toBeCloseTo(1, 3);
    // A model that had lost its English would be in the thousands.
    expect(ours).toBeLessThan(20);
  });
});
