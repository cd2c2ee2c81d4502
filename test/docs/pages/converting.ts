import { ones, save } from "tensorspan";

await save("models/gpt2/", { "wte.weight": ones([4, 32]) });
await save("last.ckpt", { state_dict: { "model.fc.weight": ones([2, 2]) }, epoch: 3 }, { format: "pytorch" });
