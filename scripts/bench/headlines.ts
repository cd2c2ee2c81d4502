/** A case, and which of our contenders in it. That is "tensorspan" unless it is given. */
export type Headline = readonly [caseName: string, contender?: string];

const TYPESCRIPT = "tensorspan (TypeScript)";
const PRELOADED = "tensorspan, with preload";
const ON_RAY = "tensorspan, pool on Ray";

/** The rows of each suite's table in docs/performance.md, which has the suites in this order. */
export const HEADLINES: Record<string, readonly Headline[]> = {
  bridge: [["noop"], ["echo-4k"], ["echo-1g"], ["numpy-64m"], ["torch-64m"], ["in-flight"], ["minilm"], ["spawn"]],
  calls: [
    ["records"],
    ["strings"],
    ["dataclasses-both"],
    ["after-idle"],
    ["kwargs"],
    ["object-record"],
    ["numpy-384"],
    ["torch-384"],
    ["generator"],
    ["callback"],
    ["buffer"],
    ["tensors-both"],
    ["stall-replies"],
    ["import"],
  ],
  checkpoint: [
    ["read-first", `${TYPESCRIPT}, .pt`],
    ["read-first", `${TYPESCRIPT}, safetensors`],
    ["load-large", `${TYPESCRIPT}, safetensors`],
    ["save-large-safetensors", TYPESCRIPT],
    ["unpack-large-zt2", TYPESCRIPT],
  ],
  sources: [
    ["load-safetensors"],
    ["load-pt"],
    ["load-shards"],
    ["list-safetensors"],
    ["list-shards"],
    ["list-gguf-32k"],
    ["list-gguf-150k"],
    ["distributed-large", TYPESCRIPT],
    ["distributed-small", TYPESCRIPT],
  ],
  compute: [["elementwise-64mib"], ["reduce-64m"], ["matmul-1024"], ["matmulT-q4_k-1"], ["quantize-q4_k"]],
  pool: [
    ["scaling", "tensorspan, pool of 2"],
    ["overhead", "tensorspan, pool of 1"],
  ],
  serve: [
    ["mlp-batched"],
    ["mlp-unbatched"],
    ["mlp-one-client"],
    ["mlp-crash", PRELOADED],
    ["minilm-batched"],
    ["minilm-unbatched"],
    ["minilm-one-client"],
    ["minilm-crash", PRELOADED],
  ],
  remote: [["send-curve"], ["fetch-curve"]],
  ray: [
    ["call", ON_RAY],
    ["tensor-1m", ON_RAY],
  ],
  gpu: [["transfer"], ["load"], ["hand-over", "tensorspan, 1 GiB"]],
};
