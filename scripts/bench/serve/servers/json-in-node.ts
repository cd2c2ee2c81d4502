// Our server, as a user would write it from the manual: `json-in-node.ts MODEL PORT [MAX_SIZE]`.
import { pool, type Tensor, tensor } from "tensorspan";
import { listen, withJson } from "./listen.js";

interface Model {
  predict(batch: Tensor | string[]): Tensor;
  predict_one(item: Tensor | string): Tensor;
}

const [name, port, maxSize] = process.argv.slice(2);
const workers = await pool({ size: 1, threads: 1 });
const model = await workers.import<Model>(new URL(`../python/${name}.py`, import.meta.url));
const predict = maxSize ? workers.batched(model.predict, { maxSize: Number(maxSize) }) : model.predict_one;

listen(
  Number(port),
  withJson(async (input) => {
    using features = typeof input === "string" ? undefined : tensor(input);
    using output = await predict(features ?? String(input));
    return output.toArray();
  }),
);
