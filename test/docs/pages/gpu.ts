import { ones, save } from "tensorspan";

export { model } from "./model.js";
export const pixels = ones([4, 3]);

await save("model.safetensors", { weight: ones([3, 2]) });
