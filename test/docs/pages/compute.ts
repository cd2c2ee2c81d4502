import { ones, rand, randn, tensor, zeros } from "tensorspan";

export const pixels = zeros([2, 2, 3], { dtype: "uint8" });
export const mean = tensor([0.4, 0.5, 0.6]);
export const deviation = ones([3]);
export const scores = randn([4, 4]);
export const mask = scores.gt(0);
export const probabilities = rand([4]);
export const x = randn([4, 8]);
export const logits = randn([2, 100]);
export const distances = rand([100, 2]);
export const queries = randn([2, 5, 8]);
export const keys = randn([2, 7, 8]);
export const a = randn([64, 64]);
export const b = randn([64, 64]);
export const signal = new AbortController().signal;
