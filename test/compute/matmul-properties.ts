import { afterEach, expect, test } from "vitest";
import { capabilities, scope, setThreads } from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { Random } from "./support.js";

const POOL = 1 << 21;
// Around the widths of vectors, tiles and strips, and the thresholds between methods.
const LENGTHS = [1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 31, 32, 33, 48, 49, 64, 65, 97, 130];
const LAYOUTS = ["rows", "columns", "padded", "gaps", "backwards", "repeated"];

/** A view of `pool`, with any alignment, whose last two dims lie in memory as `layout` says. */
function operand(pool, random, shape, layout) {
  const take = (dims) => {
    const size = dims.reduce((product, length) => product * length, 1);
    return pool.narrow(0, random.below(pool.size - size + 1), size).reshape(dims);
  };
  const last = shape.at(-1);
  const leading = shape.slice(1).map(() => null);
  if (layout === "columns" && shape.length > 1) return take([...shape.slice(0, -2), last, shape.at(-2)]).t();
  if (layout === "padded") return take(shape.with(-1, last + 3)).narrow(-1, 1, last);
  if (layout === "gaps") return take(shape.with(-1, 2 * last)).slice(...leading, [null, null, 2]);
  if (layout === "backwards") return take(shape).slice(...shape.map(() => [null, null, random.pick([-1, -1, 1])]));
  if (layout === "repeated") return take(shape.with(random.below(shape.length), 1)).broadcastTo(shape);
  return take(shape);
}

function randomShapes(random) {
  const [m, k, n] = [0, 0, 0].map(() => (random.below(30) === 0 ? 0 : random.pick(LENGTHS)));
  const batch = Array.from({ length: random.pick([0, 0, 1, 2]) }, () => random.pick([1, 2, 2, 3, 3, 3, 3, 0]));
  const some = () => batch.slice(random.pick([0, 0, 1, 2])).map((length) => (random.below(4) === 0 ? 1 : length));
  return [random.below(8) === 0 ? [k] : [...some(), m, k], random.below(8) === 0 ? [k] : [...some(), k, n]];
}

/** Declares the tests that every instruction set must pass. */
export function testMatmulProperties() {
  const worker = useWorker(new URL("matmul_oracle.py", import.meta.url));
  const { threads } = capabilities();
  afterEach(() => setThreads(threads));

  async function expectProduct(a, b) {
    await expect(worker.lib.check(a, b, a.matmul(b))).resolves.toBeNull();
  }

  test.each([
    ["float32", 400],
    ["float64", 200],
    ...["float16", "bfloat16", "complex64", "complex128", "int32", "int64"].map((dtype) => [dtype, 25]),
    ...["int8", "int16", "uint8", "uint16", "uint32", "uint64", "float8_e5m2"].map((dtype) => [dtype, 8]),
  ])("%s products of any shapes and strides are NumPy's", async (dtype, count) => {
    using pool = await worker.lib.values(dtype, POOL / 4);
    const random = new Random(count + dtype.length);
    for (let i = 0; i < count; i++) {
      await scope(() =>
        expectProduct(...randomShapes(random).map((dims) => operand(pool, random, dims, random.pick(LAYOUTS)))),
      );
    }
  });

  // Each passes the size of a block or a piece in at least one dim.
  const large = [
    [101, 1030, 301],
    [1, 4200, 70],
    [1, 40, 9001],
    [5, 300, 1111],
    [4200, 35, 3],
    [4200, 9, 20],
    [1100, 600, 1],
  ];

  test.each(["float32", "float64"])("large %s products are NumPy's, on any number of threads", async (dtype) => {
    using pool = await worker.lib.values(dtype, POOL);
    const random = new Random(3);
    for (const [m, k, n] of large) {
      for (const layouts of ["rows rows", "rows columns", "columns rows", "gaps backwards"]) {
        await scope(async () => {
          const [a, b] = layouts.split(" ").map((layout, i) => operand(pool, random, i ? [k, n] : [m, k], layout));
          const bytesWith = (count) => {
            setThreads(count);
            return Buffer.from(a.matmul(b).data.buffer);
          };
          const isSame = bytesWith(1).equals(bytesWith(5));
          expect({ m, k, n, layouts, isSame }).toEqual({ m, k, n, layouts, isSame: true });
          await expectProduct(a, b);
        });
      }
    }
  });

  test.each(["float32", "float64"])("NaN and infinity in %s reach only their own rows and columns", async (dtype) => {
    using pool = await worker.lib.values(dtype, 1 << 16);
    const random = new Random(4);
    for (let i = 0; i < 160; i++) pool.data[random.below(pool.size)] = random.pick([NaN, Infinity, -Infinity, 0]);
    for (let i = 0; i < 60; i++) {
      const [m, k, n] = [0, 0, 0].map(() => random.pick(LENGTHS));
      const take = (dims) => operand(pool, random, dims, random.pick(LAYOUTS));
      await scope(() => expectProduct(take([m, k]), take([k, n])));
    }
  });
}
