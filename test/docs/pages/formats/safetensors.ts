import { ones } from "tensorspan";

export const weight = ones([4, 8]);
