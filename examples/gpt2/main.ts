// Continues a text with GPT-2. All the arithmetic runs in this process.
import { Option, program } from "commander";
import { loadModel, saveQuantized, tokenizerOf } from "./files.js";
import { generate } from "./generate.js";

program
  .name("gpt2")
  .argument("[prompt]", "the text to continue", "The best way to learn a new language is")
  .option("--model <source>", "a name on the Hub, a folder, or a .gguf file from --save", "distilbert/distilgpt2")
  .option("--tokens <count>", "the most tokens to add", Number, 30)
  .option("--save <file.gguf>", "quantize the model into this file, and run it from there")
  .addOption(new Option("--type <type>", "what --save quantizes to").choices(["q8_0", "q4_k"]).default("q8_0"))
  .parse();
const options = program.opts<{ model: string; tokens: number; save?: string; type: "q8_0" | "q4_k" }>();
if (!Number.isInteger(options.tokens) || options.tokens < 1) program.error("--tokens takes a whole number above 0.");
if (options.save?.endsWith(".gguf") === false) program.error("--save takes a path that ends in .gguf.");

async function run(text: string): Promise<void> {
  let loaded = await loadModel(options.model);
  if (options.save) {
    await saveQuantized(options.save, loaded, options.type);
    loaded = await loadModel(options.save);
  }
  const tokenizer = tokenizerOf(loaded);
  const endOfText: number | undefined = tokenizer.token_to_id("<|endoftext|>");
  const prompt: number[] = text ? tokenizer.encode(text).ids : [endOfText ?? 0];

  const added: number[] = [];
  const start = performance.now();
  for (const token of generate(loaded.model, prompt)) {
    if (token === endOfText || added.push(token) === options.tokens) break;
  }
  const seconds = (performance.now() - start) / 1000;
  console.log(text + (added.length > 0 ? tokenizer.decode(added) : ""));
  console.error(`${added.length} tokens in ${seconds.toFixed(2)} s`);
}

await run(program.processedArgs[0]).catch((error: Error) => program.error(error.message));
