import { mkdir } from "node:fs/promises";
import { ones, PythonObject, save } from "tensorspan";

export { model } from "./model.js";

export async function* produce() {
  yield ["first", ones([2])] as const;
}

await mkdir("models/gpt2", { recursive: true });
await save("models/gpt2/", { "wte.weight": ones([4, 32]) });
await save("checkpoint.pt", { config: new PythonObject("argparse.Namespace", { args: [], state: { lr: 0.1 } }) });
