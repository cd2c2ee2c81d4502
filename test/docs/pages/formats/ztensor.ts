import { ones, save } from "tensorspan";

export const weights = { weight: ones([4, 8]) };

await save("old.zt", weights);
