import { ones, pool } from "tensorspan";

export const batches = [ones([4, 3]), ones([4, 3])];
export const paths = ["first", "second"];
export const workers = await pool({ size: 2, ray: { address: process.env.RAY_ADDRESS! } });
