// These are seeded properties, which matmul_oracle.py judges.
import { digest, Random, withThreads } from "./support.js";

const POOL = 1 << 21;
// Around the widths of vectors, tiles and strips, and the thresholds between methods.
const LENGTHS = [1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 31, 32, 33, 48, 49, 64, 65, 97, 130];
const ARRANGEMENTS = ["rows", "columns", "padded", "gaps", "backwards", "repeated"];

/** Gives a view of `pool`, with any alignment, whose last two dims lie in memory as `arrangement` says. */
function operand(pool, random, shape, arrangement) {
  const take = (dims) => {
    const size = dims.reduce((product, length) => product * length, 1);
    return pool.narrow(0, random.below(pool.size - size + 1), size).reshape(dims);
  };
  const last = shape.at(-1);
  const leading = shape.slice(1).map(() => null);
  if (arrangement === "columns" && shape.length > 1) return take([...shape.slice(0, -2), last, shape.at(-2)]).t();
  if (arrangement === "padded") return take(shape.with(-1, last + 3)).narrow(-1, 1, last);
  if (arrangement === "gaps") return take(shape.with(-1, 2 * last)).slice(...leading, [null, null, 2]);
  if (arrangement === "backwards") return take(shape).slice(...shape.map(() => [null, null, random.pick([-1, -1, 1])]));
  if (arrangement === "repeated") return take(shape.with(random.below(shape.length), 1)).broadcastTo(shape);
  return take(shape);
}

function randomShapes(random) {
  const [m, k, n] = [0, 0, 0].map(() => (random.below(30) === 0 ? 0 : random.pick(LENGTHS)));
  const batch = Array.from({ length: random.pick([0, 0, 1, 2]) }, () => random.pick([1, 2, 2, 3, 3, 3, 3, 0]));
  const some = () => batch.slice(random.pick([0, 0, 1, 2])).map((length) => (random.below(4) === 0 ? 1 : length));
  return [random.below(8) === 0 ? [k] : [...some(), m, k], random.below(8) === 0 ? [k] : [...some(), k, n]];
}

export async function anyShapes(lib, dtype, count) {
  const pool = await lib.values(dtype, POOL / 4);
  const random = new Random(count + dtype.length);
  for (let i = 0; i < count; i++) {
    const [a, b] = randomShapes(random).map((dims) => operand(pool, random, dims, random.pick(ARRANGEMENTS)));
    await lib.check(a, b, a.matmul(b));
  }
}

// Each shape passes the size of a block or a piece in at least one dim.
const LARGE = [
  [101, 1030, 301],
  [1, 4200, 70],
  [1, 40, 9001],
  [5, 300, 1111],
  [4200, 35, 3],
  [4200, 9, 20],
  [1100, 600, 1],
];

export async function largeShapes(lib, dtype) {
  const pool = await lib.values(dtype, POOL);
  const random = new Random(3);
  for (const [m, k, n] of LARGE) {
    for (const pair of ["rows rows", "rows columns", "columns rows", "gaps backwards"]) {
      const [a, b] = pair.split(" ").map((arrangement, i) => operand(pool, random, i ? [k, n] : [m, k], arrangement));
      const products = withThreads([1, 5], () => a.matmul(b));
      await lib.check_equal(
        `${[m, k, n].join()}, ${pair}`,
        products.map((product) => digest([product])),
      );
      await lib.check(a, b, products[1]);
    }
  }
}

export async function specialValues(lib, dtype) {
  const pool = await lib.values(dtype, 1 << 16);
  const random = new Random(4);
  for (let i = 0; i < 160; i++) pool.data[random.below(pool.size)] = random.pick([NaN, Infinity, -Infinity, 0]);
  for (let i = 0; i < 60; i++) {
    const [m, k, n] = [0, 0, 0].map(() => random.pick(LENGTHS));
    const take = (dims) => operand(pool, random, dims, random.pick(ARRANGEMENTS));
    const [a, b] = [take([m, k]), take([k, n])];
    await lib.check(a, b, a.matmul(b));
  }
}
