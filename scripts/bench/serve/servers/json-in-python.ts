// Our server with the work shared out as Mosec shares it: `json-in-python.ts MODEL PORT MAX_SIZE`.
import { pool } from "tensorspan";
import { listen } from "./listen.js";

interface Model {
  predict(bodies: Buffer[]): Buffer[];
}

const [name, port, maxSize] = process.argv.slice(2);
const workers = await pool({ size: 1, threads: 1, env: { MODEL: name } });
const model = await workers.import<Model>(new URL("../python/json_bodies.py", import.meta.url));

listen(Number(port), workers.batched(model.predict, { maxSize: Number(maxSize) }));
