import { save } from "tensorspan";
import { model } from "./model.js";

export { model };
export const signal = new AbortController().signal;
export const isGoodEnough = (): boolean => true;

await save("run/", await model.state_dict());
await save("run/latest.pt", await model.state_dict());
