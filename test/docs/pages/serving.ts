import { ones, save } from "tensorspan";

await save("model.safetensors", { weight: ones([3, 2]) });
