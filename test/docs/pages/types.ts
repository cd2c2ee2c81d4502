import { spawn, tensor } from "tensorspan";

export const py = await spawn();
export const x = tensor([1, 2]);
