import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { convert, load, ones, randn, save, typedNumber } from "../../src/index.js";
import { metadataIn, typesIn } from "./llama-cpp.js";
import { expectRejection, pathTo } from "./support.js";

const MODEL = {
  "general.architecture": "llama",
  "general.name": "tiny",
  "llama.block_count": 1,
  "llama.rope.freq_base": 10_000,
  "tokenizer.ggml.add_bos_token": true,
  "tokenizer.ggml.tokens": ["a", "b"],
  "my.step": 1,
};
const SHAPES = {
  "token_embd.weight": [2, 256],
  "blk.0.attn_norm.weight": [256],
  "blk.0.attn_q.weight": [2, 256],
  "blk.0.attn_k.weight": [2, 96],
  "blk.0.ffn_up.weight": [2, 40],
  "blk.0.ffn_gate_inp.weight": [2, 256],
};
const [, NORM, , NARROW, ODD, ROUTER] = Object.keys(SHAPES);

async function modelFile(metadata: object = MODEL, shapes: object = SHAPES, options = {}) {
  const path = pathTo("model.gguf");
  const tensors = Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, randn(shape)]));
  await save(path, tensors, { metadata: { ...metadata }, sync: false, ...options });
  return path;
}

async function converted(source, options = {}, name = "out.gguf") {
  const path = pathTo(name);
  const { notes } = await convert(source, path, { sync: false, ...options });
  const noted = (code) => notes.filter((note) => note.code === code).flatMap(({ names }) => names);
  return { path, noted, types: Object.values(await typesIn(path)).join(" "), metadata: await metadataIn(path) };
}

describe("converting a model for llama.cpp", () => {
  test("a cast reaches only the matrices that llama.cpp multiplies by", async () => {
    const { types, noted, metadata } = await converted(await modelFile(), { dtype: "bfloat16" });
    expect(types).toBe("bfloat16 float32 bfloat16 bfloat16 bfloat16 float32");
    expect(noted("unchanged")).toEqual([NORM, ROUTER]);
    expect(metadata["general.file_type"]).toBe(32);
  });

  test.for(["q4_k_m", "Q4_K_M", "q4_k"])("%s is a mix, whose fallbacks the report names", async (quantize) => {
    const { types, noted, metadata } = await converted(await modelFile(), { quantize });
    expect(types).toBe("q6_k float32 q4_k q5_0 float16 float32");
    expect([noted("fallback"), noted("not-quantized")]).toEqual([
      [NARROW, ODD],
      [NORM, ROUTER],
    ]);
    expect(metadata).toMatchObject({ "general.file_type": 15, "general.quantization_version": 2 });
  });

  test("a type's name is that type where the tensors are no whole model", async () => {
    const named = await converted(await modelFile({}), { quantize: "q4_k" });
    expect(named.types).toBe("q4_k float32 q4_k q5_0 float16 float32");
    const source = await modelFile({}, { a: [2, 256], b: [2, 96], c: [256] });
    expect((await converted(source, { quantize: "q4_k", dtype: "float16" })).types).toBe("q4_k float16 float16");
    expect((await converted(source, { quantize: "q4_k_m", dtype: "float16" })).types).toBe("q4_k q5_0 float32");
  });

  test("a projector's kernels and positions are kept, and an adapter's matrices are not", async () => {
    const shapes = {
      "v.patch_embd.weight": [2, 3, 32, 32],
      "v.position_embd.weight": [2, 32],
      "a.conv1d.1.weight": [2, 2, 3],
    };
    const more = {
      "v.blk.0.attn_k_norm.weight": [2, 32],
      "mm.0.weight": [2, 32],
      "blk.0.attn_q.weight.lora_a": [2, 32],
    };
    const { types } = await converted(await modelFile({}, { ...shapes, ...more }), {
      quantize: "q8_0",
      dtype: "bfloat16",
    });
    expect(types).toBe("float32 float32 float32 float32 q8_0 q8_0");
  });

  test("a mix leaves optimizer state alone", async () => {
    const source = pathTo("run.pt");
    const optimizer = { state: new Map([[0, { exp_avg: randn([2, 96]) }]]), param_groups: [{ params: [0] }] };
    await save(source, { model: { weight: randn([2, 256]) }, optimizer }, { sync: false });
    const { types, noted } = await converted(source, { quantize: "q4_k_m" });
    expect([types, noted("optimizer")]).toEqual(["q4_k float32", ["optimizer.state.0.exp_avg"]]);
  });

  test("blocks are quantized again only with dequantize, and the file type says which it was", async () => {
    const { path } = await converted(await modelFile(), { quantize: "q8_0" });
    const kept = await converted(path, { quantize: "q4_k_m" });
    expect([kept.types, kept.metadata["general.file_type"]]).toEqual(["q8_0 float32 q8_0 q8_0 float16 float32", 7]);
    const again = await converted(path, { quantize: "q4_k_m", dequantize: true });
    expect([again.types, again.metadata["general.file_type"]]).toEqual(["q6_k float32 q4_k q5_0 float16 float32", 15]);
  });

  test("a model that comes back from another format gets the types that llama.cpp needs", async () => {
    const metadata = { ...MODEL, "tokenizer.ggml.precompiled_charsmap": Uint8Array.of(1, 200) };
    const away = await converted(await modelFile(metadata), { dtype: "float16" }, "away.safetensors");
    expect(away.types).toBe("float16 float16 float16 float16 float16 float16");
    const back = await converted(away.path);
    expect(await typesIn(back.path)).toMatchObject({ [NORM]: "float32", [ROUTER]: "float32", [ODD]: "float16" });
    expect(back.noted("fallback").toSorted()).toEqual([NORM, ROUTER]);
    // An array, of uint8, of two elements.
    expect(readFileSync(back.path, "latin1")).toContain("charsmap\x09\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01\xc8");
  });

  test("zeros, constants and the largest magnitudes survive each K type", async () => {
    for (const value of [0, 1e-30, -3, 3, 900_000]) {
      const source = pathTo("flat.gguf");
      await save(source, { [ODD]: ones([2, 256]).mul(value) }, { sync: false });
      for (const quantize of ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]) {
        const { data } = (await load<any>((await converted(source, { quantize })).path))[ODD].dequantize();
        expect(Math.max(...data.map((each) => Math.abs(each - value)))).toBeLessThan(Math.abs(value) / 500 + 1e-20);
      }
    }
  });

  test("an alignment that llama.cpp cannot map is raised", async () => {
    const { metadata, noted } = await converted(await modelFile(MODEL, SHAPES, { alignment: 8 }));
    expect([metadata["general.alignment"], noted("metadata")]).toEqual([32, ["general.alignment"]]);
  });

  test("given metadata takes its key's type", async () => {
    const texts = {
      "llama.block_count": "2",
      "tokenizer.ggml.add_bos_token": "false",
      "tokenizer.ggml.tokens": '["c"]',
    };
    const others = { "general.name": "7", "my.step": "2", "llama.rope.scaling.type": "yarn" };
    const given = { ...texts, ...others, "llama.rope.freq_base": "5e5", "tokenizer.ggml.eos_token_id": "1" };
    const { path } = await converted(await modelFile(), { metadata: given });
    const metadata = { ...MODEL, ...others, "llama.block_count": 2, "tokenizer.ggml.add_bos_token": false };
    Object.assign(metadata, { "tokenizer.ggml.tokens": ["c"], "tokenizer.ggml.eos_token_id": 1 });
    const expected = pathTo("expected.gguf");
    await save(expected, await load(path), {
      metadata: { ...metadata, "llama.rope.freq_base": typedNumber(5e5, "float32") },
    });
    expect(readFileSync(path).equals(readFileSync(expected))).toBe(true);
  });

  test.for([
    [{ dtype: "float64" }, /runs no model in float64/],
    [{ quantize: "q8_1" }, /runs no model in q8_1/],
    [{ quantize: "q8_k" }, /runs no model in q8_k/],
    [{ alignment: 16 }, /alignment of 32 or more; got 16/],
    [{ metadata: { "llama.block_count": "many" } }, /"llama.block_count" must be uint32 for llama.cpp; got "many"/],
    [{ metadata: { "llama.block_count": -1 } }, /must be uint32 for llama.cpp; got -1/],
    [{ metadata: { "general.name": 7 } }, /must be text/],
    [{ quantize: "q4_k_m", format: "ztensor" }, /q4_k_m is a mix .* such as q4_k/],
    [{ quantize: "q4_k_xl" }, /q4_k_m/],
  ])("%j is refused", async ([options, message]) => {
    const target = pathTo("out.gguf");
    await expectRejection(convert(await modelFile(), target, options as object), "ERR_INVALID_ARGUMENT", message);
    expect(existsSync(target)).toBe(false);
  });
});
