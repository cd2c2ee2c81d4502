// Finding, loading and saving the model.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import { load, open, type QuantizeType, save, scope, spawn, Tensor } from "tensorspan";
import { Gpt2, type Weights } from "./model.js";

const FILES = ["config.json", "model.safetensors", "tokenizer.json"];
const LAYER_MATRIX = /\.c_(attn|proj|fc)\.weight$/;

export interface Loaded {
  model: Gpt2;
  /** The text of tokenizer.json. */
  vocabulary: string;
}

/** `source` is a GGUF file from `saveQuantized`, a folder, or a model's name on the Hugging Face Hub. */
export async function loadModel(source: string): Promise<Loaded> {
  if (source.endsWith(".gguf")) return loadQuantized(source);
  const isName = !existsSync(source) && /^\w[\w.-]*(\/[\w.-]+)?$/.test(source);
  return loadFolder(isName ? await download(source) : source);
}

export function tokenizerOf({ vocabulary }: Loaded): Tokenizer {
  return new Tokenizer(JSON.parse(vocabulary), { clean_up_tokenization_spaces: false });
}

/** The Hub's own client knows about tokens and proxies, and shares its cache with other programs. */
async function download(name: string): Promise<string> {
  await using py = await spawn({ packages: ["huggingface_hub"] });
  const kwargs = { allow_patterns: FILES };
  return String(await py.call("huggingface_hub:snapshot_download", [name], { kwargs }));
}

async function loadFolder(folder: string): Promise<Loaded> {
  const missing = FILES.filter((file) => !existsSync(join(folder, file)));
  if (missing.length > 0) throw new Error(`${folder} lacks ${missing.join(", ")}.`);
  const settings = JSON.parse(await readFile(join(folder, "config.json"), "utf8"));
  if (settings.model_type !== "gpt2" || settings.activation_function !== "gelu_new") {
    throw new Error(`${folder} does not hold a GPT-2 model.`);
  }

  const weights: Weights = {};
  for (const [stored, weight] of Object.entries(await load(join(folder, "model.safetensors")))) {
    // Old checkpoints also store each layer's mask, and the embeddings a second time.
    if (/\.attn\.(masked_)?bias$|^lm_head/.test(stored)) continue;
    // They keep a layer's matrix as [inputs, outputs]. Turning it is a view, which matmul reads where it lies.
    weights[stored.replace(/^transformer\./, "")] = LAYER_MATRIX.test(stored) ? weight.t() : weight;
  }
  const { n_layer: layers, n_head: heads, n_positions: context, layer_norm_epsilon: epsilon } = settings;
  return {
    model: new Gpt2({ layers, heads, context, epsilon }, weights),
    vocabulary: await readFile(join(folder, "tokenizer.json"), "utf8"),
  };
}

/** Quantizes every matrix that is multiplied by. */
export async function saveQuantized(path: string, { model, vocabulary }: Loaded, type: QuantizeType): Promise<void> {
  const { layers, heads, context, epsilon } = model.config;
  const metadata = {
    "general.architecture": "gpt2",
    "gpt2.block_count": layers,
    "gpt2.attention.head_count": heads,
    "gpt2.context_length": context,
    "gpt2.attention.layer_norm_epsilon": epsilon,
    "tokenizer.huggingface.json": vocabulary,
  };
  // The embeddings also score every token. At 4 bits they do over ten times the harm of all the layers together.
  const embeddingType = type === "q4_k" ? "q6_k" : type;
  await scope(async () => {
    const smaller: Weights = {};
    for (const [name, weight] of Object.entries(model.weights)) {
      if (!(weight instanceof Tensor)) throw new Error("The model is quantized already.");
      if (name === "wte.weight") smaller[name] = await weight.quantizeAsync(embeddingType);
      else smaller[name] = LAYER_MATRIX.test(name) ? await weight.quantizeAsync(type) : weight;
    }
    await save(path, smaller, { format: "gguf", metadata });
  });
}

async function loadQuantized(path: string): Promise<Loaded> {
  using file = await open(path);
  const vocabulary = file.metadata["tokenizer.huggingface.json"];
  if (file.metadata["general.architecture"] !== "gpt2" || typeof vocabulary !== "string") {
    throw new Error(`${path} was not saved by this example.`);
  }
  const setting = (key: string): number => Number(file.metadata[`gpt2.${key}`]);
  const config = {
    layers: setting("block_count"),
    heads: setting("attention.head_count"),
    context: setting("context_length"),
    epsilon: setting("attention.layer_norm_epsilon"),
  };
  return { model: new Gpt2(config, await load<Weights>(path)), vocabulary };
}
