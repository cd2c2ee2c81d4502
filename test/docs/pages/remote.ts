import { ones } from "tensorspan";

export const batch = ones([4, 3]);
