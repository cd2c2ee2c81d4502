// Fits a linear model on a Ray cluster. Each shard's summary stays there, and only the fitted weights come back.
import { pool, randn, type Tensor } from "tensorspan";

const SHARDS = 8;
const ROWS = 20_000;
const FEATURES = 64;

await using workers = await pool({
  size: 2,
  cwd: new URL(".", import.meta.url),
  ray: { address: process.argv[2], resources: { CPU: 1 } },
});

using truth = randn([FEATURES], { dtype: "float64", seed: 1 });
const shards = await Promise.all(
  Array.from({ length: SHARDS }, (_, seed) => workers.call("./shards.py:summarize", [seed, truth, ROWS])),
);

// It runs where the first shard is. The other worker's shards reach it through Ray's object store.
const [weights, rows] = await workers.call<[Tensor<"float64">, number]>("./shards.py:fit", [shards]);
const error = Math.max(...weights.data.map((weight, index) => Math.abs(weight - truth.data[index]!)));
weights.dispose();
console.log(
  `Fitted ${FEATURES} weights to ${rows} rows on ${workers.size} workers. Largest error: ${error.toFixed(4)}`,
);
