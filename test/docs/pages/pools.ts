import { ones, save, type Tensor } from "tensorspan";

declare global {
  interface Jobs {
    predict(batch: Tensor): Tensor;
  }
}

export const batch = ones([4, 3]);
export const batches = [batch, batch];

await save("model.safetensors", { weight: ones([3, 2]) });
