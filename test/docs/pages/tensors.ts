export const pixels = new Float32Array(32 * 64).fill(7);
