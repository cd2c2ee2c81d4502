import { ones, save } from "tensorspan";

const metadata = { "tokenizer.ggml.tokens": ["a", "b"] };
await save("model.gguf", { "blk.0.attn_q.weight": ones([2, 32]).quantize("q8_0") }, { metadata });
await save("model-f16.gguf", { "blk.0.attn_q.weight": ones([2, 256]).astype("float16") });
