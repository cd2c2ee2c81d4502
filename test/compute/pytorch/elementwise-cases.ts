// These are seeded properties of every operation in the tables of elementwise_oracle.py, which judges them.
import { capabilities } from "../../../src/tensor/compute/capabilities.js";
import * as T from "../../../src/tensor/index.js";
import { digest, Random, withThreads } from "../support.js";

const FLOATS = ["float16", "bfloat16", "float32", "float64"] as const;
const TORCH_INTEGERS = ["int8", "int16", "int32", "int64", "uint8"] as const;
const INTEGERS = [...TORCH_INTEGERS, "uint16", "uint32", "uint64"] as const;

function run(name, [first, ...rest]: any[]) {
  if (name === "geluTanh") return first.gelu({ approximate: "tanh" });
  return first instanceof T.Tensor ? first[name](...rest) : { ...T }[name](first, ...rest);
}

/** Makes a property of `cases`, which yields the name of an operation and its operands for each case. */
function property(check, cases) {
  return async (lib) => {
    const random = new Random(5);
    /** Draws tensors that broadcast together. */
    const operands = (...dtypes) => {
      const shape = random.shape();
      const part = () => shape.slice(random.below(shape.length + 1)).map((length) => (random.below(3) ? length : 1));
      return dtypes.map((dtype) => random.tensor(dtype, random.below(2) ? shape : part()));
    };
    for await (const [name, ...given] of cases({ lib, random, operands }))
      await lib[check](name, given, run(name, given));
  };
}

export const oneTensor = property("check", async function* ({ lib, operands }) {
  for (const name of await lib.names(1)) {
    for (const dtype of [...FLOATS, ...FLOATS, ...TORCH_INTEGERS, "float8_e5m2"]) yield [name, ...operands(dtype)];
  }
});

export const pairsOfDTypes = property("check", async function* ({ lib, operands }) {
  const [all, forBools] = [await lib.names(2), await lib.names(2, "checks_bools")];
  const dtypes = ["bool", ...TORCH_INTEGERS, ...FLOATS];
  for (const [a, b] of dtypes.flatMap((first) => dtypes.map((second) => [first, second]))) {
    for (const name of `${a}${b}`.includes("float") ? all : forBools) yield [name, ...operands(a, b)];
    yield ["where", ...operands("bool", a, b)];
  }
});

export const numbers = property("check", async function* ({ lib, operands }) {
  const names = await lib.names(2, "checks_numbers");
  for (const dtype of [...FLOATS, ...TORCH_INTEGERS]) {
    const isFloat = dtype.includes("float");
    for (const number of isFloat ? [2, 3, -1, 0, 0.5, 2.7, -0.1, NaN] : [7, 2n, 0.5, -2.5]) {
      const isWhole = !isFloat && Number.isInteger(Number(number));
      for (const name of names.filter((each) => each !== "pow" || !isWhole)) {
        yield [name, ...operands(dtype), number];
        // PyTorch divides by multiplying by the reciprocal, which may overflow.
        if (name in T && (name !== "div" || Number(number) >= 2)) yield [name, number, ...operands(dtype)];
      }
      yield ["where", ...operands("bool", dtype), number];
    }
  }
});

export const complexNumbers = property("check", async function* ({ lib, random }) {
  for (const dtype of ["complex64", "complex128"] as const) {
    const draw = () => ({ re: random.next() * 4 - 2, im: random.next() * 4 - 2 });
    const make = () => T.tensor(Array.from({ length: 67 }, draw), { dtype });
    for (const name of await lib.names(1, "takes_complex")) yield [name, make()];
    for (const name of await lib.names(2, "takes_complex")) yield [name, make(), make()];
    for (const other of FLOATS) yield ["add", make(), T.ones([2, 1], { dtype: other })];
    yield ["where", random.tensor("bool", [67]), make(), 1];
  }
});

export const integers = property("check_integers", async function* ({ lib, random }) {
  const [unary, binary] = [await lib.names(1, "integers"), await lib.names(2, "integers")];
  for (const a of INTEGERS) {
    for (const name of unary) yield [name, random.tensor(a, [131])];
    for (const b of INTEGERS) {
      if ([a, b].includes("uint64") && [a, b].some((dtype) => dtype.startsWith("int"))) continue;
      const [x, y] = [random.tensor(a, [3, 1, 1]), random.tensor(b, [2, 67])];
      // These two throw for a zero divisor and for a negative power.
      const special = { floorDiv: [random.tensor(a, [2, 67]), y.eq(0).where(1, y)], pow: [x, y.relu()] };
      for (const name of binary) yield [name, ...(special[name] ?? [x, y])];
    }
  }
});

export const largeTensors = property("check", function* ({ random }) {
  for (const dtype of ["float32", "bfloat16", "int8", "float64"] as const) {
    const x = random.values(dtype, 263 * 320).reshape([263, 320]);
    const others = [x, x.get(3), x.narrow(1, 5, 1), x.reshape([320, 263]).t(), x.slice(null, [null, null, -1])];
    for (const other of others) yield ["sub", x, other];
    yield ["mul", x.narrow(1, 3, 256), x.get(0).narrow(0, 0, 256).astype("int16")];
  }
});

function checkAccuracy(lib, name, inputs) {
  return lib.check_accuracy(name, inputs, [run(name, inputs), capabilities().instructionSet === "portable"]);
}

export async function unaryAccuracy(lib) {
  for (const name of await lib.names(1, "precise")) {
    for (const dtype of ["float32", "float64"]) await checkAccuracy(lib, name, [await lib.samples(name, dtype)]);
  }
}

export async function binaryAccuracy(lib) {
  const first = await lib.whole_range("float32", 100);
  const second = T.tensor([0, -0, 1, -1, 2, -3, 0.5, -0.3, 17, 100.5, 2 ** 24 - 1, 1e30, Infinity, -Infinity, NaN]);
  const inputs = [first, second.unsqueeze(1)].map((x) => x.broadcastTo([second.size, first.size]).flatten());
  for (const name of await lib.names(2, "precise")) await checkAccuracy(lib, name, inputs);
}

export function digestsByThreads() {
  const x = new Random(5).values("float32", 301 * 777).reshape([301, 777]);
  const results = () => [x.sin(), x.gelu(), x.t().mul(x.t().get(0)), x.astype("float16"), x.t().clone()];
  return withThreads([1, 2, 5], () => results().map((result) => digest([result])));
}

/** Gives the position of the first wrong element of a transposed copy, or -1, for each size of element. */
export function transposedCopies() {
  const [planes, rows, columns] = [3, 135, 197];
  const base = T.tensor(Int32Array.from({ length: planes * rows * columns }, (_, i) => i * 7));
  return (["uint8", "int16", "int32", "float64", "complex128"] as const).map((dtype) => {
    const source = base.astype(dtype).reshape([planes, rows, columns]);
    const copy = source.permute([2, 0, 1]).contiguous().astype("int32").data;
    const values = source.astype("int32").data;
    const expected = values.map((_, i) => values[(i % (planes * rows)) * columns + Math.floor(i / (planes * rows))]);
    return copy.findIndex((value, i) => value !== expected[i]);
  });
}
