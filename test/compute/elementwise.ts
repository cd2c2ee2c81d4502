import { createHash } from "node:crypto";
import { beforeEach, expect, test } from "vitest";
import * as T from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { Random, useInstructionSet } from "./support.js";

const SIGNS = ["neg", "abs", "sqr", "relu"];
const FUNCTIONS = ["sqrt", "recip", "exp", "log", "sin", "cos", "tanh", "silu", "gelu", "geluTanh"];
const ARITHMETIC = ["add", "sub", "mul", "div", "pow"];
const COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"];
const FLOATS = ["float16", "bfloat16", "float32", "float64"] as const;
const TORCH_INTEGERS = ["int8", "int16", "int32", "int64", "uint8"] as const;
const INTEGERS = [...TORCH_INTEGERS, "uint16", "uint32", "uint64"] as const;
const ULPS = { sqrt: 0.501, recip: 0.501, exp: 2, log: 2, sin: 2, cos: 2, tanh: 3, silu: 4, gelu: 6, geluTanh: 4 };

function run(name, [first, ...rest]: any[]) {
  if (name === "geluTanh") return first.gelu({ approximate: "tanh" });
  return first instanceof T.Tensor ? first[name](...rest) : { ...T }[name](first, ...rest);
}

function digest(tensor) {
  return createHash("sha1").update(tensor.data).digest("hex");
}

/** The tests that every instruction set must pass. */
export function testElementwise(instructionSet) {
  useInstructionSet(instructionSet);
  const sets = ["portable", "avx2", "avx512"];
  const shortfall = sets.indexOf(instructionSet) - sets.indexOf(T.capabilities().instructionSet);
  // Only a processor that lacks the instruction set excuses them.
  beforeEach(({ skip }) => skip(shortfall > 0));
  const oracle = useWorker(new URL("elementwise_oracle.py", import.meta.url) as any);
  const random = new Random(5);

  /** `make` yields a name and its operands for each case. */
  const expectAgreement = (judge, make) =>
    T.scope(async () => {
      const cases = [...make()].map(([name, ...operands]) => [name, operands, run(name, operands)]);
      expect(cases.length).toBeGreaterThan(20);
      expect((await oracle.lib.check_all(judge, cases)).slice(0, 10)).toEqual([]);
    });

  /** Tensors that broadcast together. */
  const operands = (...dtypes) => {
    const shape = random.shape();
    const part = () => shape.slice(random.below(shape.length + 1)).map((length) => (random.below(3) ? length : 1));
    return dtypes.map((dtype) => random.tensor(dtype, random.below(2) ? shape : part()));
  };

  test("TENSORSPAN_ISA chooses the kernels", () => expect(shortfall).toBe(0));

  test("functions of one tensor agree with PyTorch", () =>
    expectAgreement("check", function* () {
      for (const name of [...SIGNS, ...FUNCTIONS]) {
        for (const dtype of [...FLOATS, ...FLOATS, ...TORCH_INTEGERS, "float8_e5m2"]) yield [name, ...operands(dtype)];
      }
    }));

  test("every pair of dtypes is promoted, broadcast and combined as in PyTorch", () =>
    expectAgreement("check", function* () {
      const dtypes = ["bool", ...TORCH_INTEGERS, ...FLOATS];
      for (const [a, b] of dtypes.flatMap((first) => dtypes.map((second) => [first, second]))) {
        const hasFloat = `${a}${b}`.includes("float");
        for (const name of hasFloat ? [...ARITHMETIC, "floorDiv", ...COMPARISONS] : ["add", "mul", "div"]) {
          yield [name, ...operands(a, b)];
        }
        yield ["where", ...operands("bool", a, b)];
      }
    }));

  test("a number on either side gives what it does in PyTorch", () =>
    expectAgreement("check", function* () {
      for (const dtype of [...FLOATS, ...TORCH_INTEGERS]) {
        const isFloat = dtype.includes("float");
        for (const number of isFloat ? [2, 3, -1, 0, 0.5, 2.7, -0.1, NaN] : [7, 2n, 0.5, -2.5]) {
          const isWhole = !isFloat && Number.isInteger(Number(number));
          for (const name of ARITHMETIC.slice(0, isWhole ? 4 : 5)) {
            yield [name, ...operands(dtype), number];
            // PyTorch multiplies by the reciprocal, which may overflow.
            if (name !== "div" || Number(number) >= 2) yield [name, number, ...operands(dtype)];
          }
          for (const name of COMPARISONS) yield [name, ...operands(dtype), number];
          yield ["where", ...operands("bool", dtype), number];
        }
      }
    }));

  test("complex numbers agree with PyTorch", () =>
    expectAgreement("check", function* () {
      for (const dtype of ["complex64", "complex128"] as const) {
        const draw = () => ({ re: random.next() * 4 - 2, im: random.next() * 4 - 2 });
        const make = () => T.tensor(Array.from({ length: 67 }, draw), { dtype });
        for (const name of ["neg", "abs", "sqr", ...FUNCTIONS.slice(0, 7)]) yield [name, make()];
        for (const name of [...ARITHMETIC, "eq", "ne"]) yield [name, make(), make()];
        for (const other of FLOATS) yield ["add", make(), T.ones([2, 1], { dtype: other })];
        yield ["where", random.tensor("bool", [67]), make(), 1];
      }
    }));

  test("integers wrap, and compare and divide exactly", () =>
    expectAgreement("check_integers", function* () {
      for (const a of INTEGERS) {
        for (const name of SIGNS) yield [name, random.tensor(a, [131])];
        for (const b of INTEGERS) {
          if ([a, b].includes("uint64") && [a, b].some((dtype) => dtype.startsWith("int"))) continue;
          const [x, y] = [random.tensor(a, [3, 1, 1]), random.tensor(b, [2, 67])];
          for (const name of ["add", "sub", "mul", ...COMPARISONS]) yield [name, x, y];
          yield ["floorDiv", random.tensor(a, [2, 67]), y.eq(0).where(1, y)];
          yield ["pow", x, y.relu()];
        }
      }
    }));

  test("tensors large enough for threads and tiles agree with PyTorch", () =>
    expectAgreement("check", function* () {
      for (const dtype of ["float32", "bfloat16", "int8", "float64"] as const) {
        const x = random.values(dtype, 263 * 320).reshape([263, 320]);
        const others = [x, x.get(3), x.narrow(1, 5, 1), x.reshape([320, 263]).t(), x.slice(null, [null, null, -1])];
        for (const other of others) yield ["sub", x, other];
        yield ["mul", x.narrow(1, 3, 256), x.get(0).narrow(0, 0, 256).astype("int16")];
      }
    }));

  test("functions are accurate to a few units in the last place, over the whole range", () =>
    T.scope(async () => {
      for (const dtype of ["float32", "float64"]) {
        for (const name of FUNCTIONS) {
          const isSlow = dtype === "float64" && name.startsWith("gelu");
          const x = await oracle.lib.whole_range(dtype, isSlow ? 200 : dtype === "float32" ? 20_000 : 4000);
          const [error, worst] = await oracle.lib.worst_error(name, [x], run(name, [x]));
          // Without wider arithmetic, the rounding of x^2 is magnified in the negative tail.
          const limit = isSlow && instructionSet === "portable" ? 4000 : ULPS[name];
          expect.soft(error, `${name} in ${dtype}: ${worst}`).toBeLessThanOrEqual(limit);
        }
      }
    }));

  test("pow is accurate to one unit in the last place, with C's special cases", () =>
    T.scope(async () => {
      const bases = await oracle.lib.whole_range("float32", 100);
      const exponents = T.tensor([
        0,
        -0,
        1,
        -1,
        2,
        -3,
        0.5,
        -0.3,
        17,
        100.5,
        2 ** 24 - 1,
        1e30,
        Infinity,
        -Infinity,
        NaN,
      ]);
      const shape = [exponents.size, bases.size];
      const inputs = [bases, exponents.unsqueeze(1)].map((x) => x.broadcastTo(shape).flatten());
      const [error, worst] = await oracle.lib.worst_error("pow", inputs, run("pow", inputs));
      expect(error, `pow: ${worst}`).toBeLessThanOrEqual(1);
    }));

  test("no result depends on the number of threads", () =>
    T.scope(() => {
      const { threads } = T.capabilities();
      const x = random.values("float32", 301 * 777).reshape([301, 777]);
      const digests = [1, 2, 5].map((count) => {
        T.setThreads(count);
        return [x.sin(), x.gelu(), x.t().mul(x.t().get(0)), x.astype("float16"), x.t().clone()].map(digest);
      });
      T.setThreads(threads);
      expect(digests).toEqual([digests[0], digests[0], digests[0]]);
    }));

  test("a transposed copy moves every element of every size", () =>
    T.scope(() => {
      const [planes, rows, columns] = [3, 135, 197];
      const base = T.tensor(Int32Array.from({ length: planes * rows * columns }, (_, i) => i * 7));
      for (const dtype of ["uint8", "int16", "int32", "float64", "complex128"] as const) {
        const source = base.astype(dtype).reshape([planes, rows, columns]);
        const copy = source.permute([2, 0, 1]).contiguous().astype("int32").data;
        const values = source.astype("int32").data;
        const expected = values.map(
          (_, i) => values[(i % (planes * rows)) * columns + Math.floor(i / (planes * rows))],
        );
        expect(
          copy.findIndex((value, i) => value !== expected[i]),
          `the first wrong element in ${dtype}`,
        ).toBe(-1);
      }
    }));
}
