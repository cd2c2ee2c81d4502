import { type Command, InvalidArgumentError } from "commander";
import type { ConvertFlags } from "./convert/run.js";
import { collect, examples } from "./options.js";
import { headerOption } from "./sources.js";

function toLevel(text: string): number {
  if (!/^-?\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

function collectPair(text: string, earlier: [string, string][] = []): [string, string][] {
  const at = text.indexOf("=");
  if (at < 1) throw new InvalidArgumentError("It must be KEY=VALUE.");
  return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
}

function collectRule(text: string, earlier: [string, string][] = []): [string, string][] {
  const at = text.indexOf("=");
  if (at < 0) throw new InvalidArgumentError("It must be OLD=NEW.");
  return [...earlier, [text.slice(0, at), text.slice(at + 1)]];
}

export function addConvertCommand(program: Command): void {
  program
    .command("convert")
    .summary("rewrite a checkpoint in another format, dtype or number of shards")
    .description(
      "Streams a checkpoint into another, keeping its order, nesting, ties and metadata, and says what the target " +
        "cannot keep. The target appears only when it is complete.",
    )
    .argument("<source>", "a file of any format, a shard index, a model's folder or an http(s) URL")
    .argument("<target>", 'a file, whose extension tells the format, or a folder that exists or ends with "/"')
    .option("--format <name>", "the format, such as gguf or pytorch, if the extension does not tell it")
    .option("--format-version <version>", "for zTensor: 1.1, 1.2 or 2")
    .option("--cast, --dtype <dtype>", "cast floats, to float16, bfloat16, float32 and so on")
    .option("--allow-overflow", "let values too large for the dtype become infinite or NaN")
    .option("--quantize <type>", "quantize matrices, to q8_0, q4_k_m and so on (GGUF, zTensor)")
    .option("--dequantize", "decode quantized tensors")
    .option("--root <path>", 'convert only this part, or "" for the whole; a module gives its state_dict()')
    .option("--rename <old=new>", "replace a name, or the start of names (repeatable)", collectRule)
    .option("--untie", "store a tied tensor under each of its names")
    .option("--no-untie", "keep every tie, even one that a folder's library would lose")
    .option("--include <pattern>", "keep only the tensors that match (repeatable)", collect)
    .option("--exclude <pattern>", "leave out the tensors that match (repeatable)", collect)
    .option("--compress", "compress tensors (zTensor, MEGA, .npz)")
    .option("--level <number>", "compress at this level", toLevel)
    .option("--shuffle", "group bytes by position before compressing (MEGA)")
    .option("--checksum <algorithm>", "sha256, the format's own, or none (zTensor, MEGA)")
    .option("--max-shard-size <size>", "split into shards, of 5GB, 512MiB and so on")
    .option("--metadata <key=value>", "set a key of the metadata to text (repeatable)", collectPair)
    .option("--objects <keep|data>", "write other Python classes as they are, or as plain dicts (PyTorch)")
    .option("--strict", "refuse, rather than drop, attributes and metadata")
    .option("-f, --force", "replace the target, with its old shards and index")
    .addOption(headerOption())
    .option("--json", "print the report as JSON")
    .addHelpText(
      "after",
      examples(
        ["A PyTorch checkpoint without its optimizer", "convert run.pt run.safetensors --exclude optimizer"],
        [
          "A model's folder in half the size, as shards",
          "convert gpt2 gpt2-bf16/ --dtype bfloat16 --max-shard-size 2GB",
        ],
        [
          "The model of a Lightning run",
          "convert last.ckpt model.safetensors --root state_dict --rename model.= --untie",
        ],
        ["Quantize", "convert model.gguf model-q4.gguf --quantize q4_k_m"],
        ["And back", "convert model-q4.gguf model.safetensors --dequantize --dtype float16"],
        ["Some tensors for NumPy", "convert model.safetensors biases.npz --include '*.bias'"],
      ),
    )
    .action(async (source: string, target: string, flags: ConvertFlags) => {
      const { runConvert } = await import("./convert/run.js");
      await runConvert(source, target, flags);
    });
}
