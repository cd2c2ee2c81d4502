import { empty, scope, setThreads, type Tensor } from "tensorspan";
import { timeEach } from "../../harness/repeat.js";
import type { Trial } from "../../harness/types.js";
import type { Job } from "../elementwise.js";

function pattern(side: number, period: number): Tensor<"float32"> {
  const matrix = empty([side, side]);
  const { data } = matrix;
  for (let i = 0; i < data.length; i++) data[i] = ((i % period) + 1) / 256;
  return matrix;
}

export default function open({ operations, side, threads }: Job): Trial<number[]> {
  setThreads(threads);
  const [x, y] = [pattern(side, 1021), pattern(side, 509)];
  const [row, mask, transposed] = [y.get(0), x.lt(y), x.t()];
  const table: Record<string, () => Tensor> = {
    add: () => x.add(y),
    "add a row": () => x.add(row),
    "mul by a number": () => x.mul(2.5),
    div: () => x.div(y),
    lt: () => x.lt(y),
    where: () => mask.where(x, y),
    relu: () => x.relu(),
    sqrt: () => x.sqrt(),
    pow: () => x.pow(y),
    exp: () => x.exp(),
    log: () => x.log(),
    sin: () => x.sin(),
    tanh: () => x.tanh(),
    silu: () => x.silu(),
    gelu: () => x.gelu(),
    "gelu (tanh)": () => x.gelu({ approximate: "tanh" }),
    "transposed copy": () => transposed.contiguous(),
  };
  for (const dtype of ["float16", "bfloat16", "int32", "int64", "uint8"] as const) {
    if (!operations.includes(`from ${dtype}`)) continue;
    const source = x.astype(dtype);
    table[`to ${dtype}`] = () => x.astype(dtype);
    table[`from ${dtype}`] = () => source.astype("float32");
  }

  const calls = Object.fromEntries(operations.map((name) => [name, table[name]!]));
  const probe = (name: string): number[] =>
    scope(() => [
      ...table[name]!()
        .flatten()
        .slice([null, null, side * 8 + 7])
        .astype("float64").data,
    ]);
  return {
    call: () => operations.flatMap(probe),
    check: (digest) => digest,
    sample: (seconds) => Promise.resolve(timeEach(calls, seconds)),
  };
}
