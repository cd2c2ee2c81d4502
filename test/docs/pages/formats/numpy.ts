import { ones, save } from "tensorspan";

export const y = ones([2]);

await save("x.npy", ones([2, 3]));
