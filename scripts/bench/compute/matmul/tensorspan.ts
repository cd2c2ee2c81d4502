import { setThreads, tensor, type Tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import type { Job } from "../matmul.js";

function pattern(rows: number, columns: number, period: number): Tensor<"float32"> {
  const values = Float32Array.from({ length: rows * columns }, (_, i) => (i % period) - (period >> 1));
  return tensor(values, { shape: [rows, columns] });
}

export default function open({ m, k, n, transposed, threads }: Job): Trial<Tensor<"float32">> {
  setThreads(threads);
  const a = pattern(m, k, 13);
  const b = transposed ? pattern(n, k, 17).t() : pattern(k, n, 17);
  return {
    call: () => a.matmul(b),
    consume: (product) => product.dispose(),
    check: ({ data }) =>
      Array.from({ length: m }, (_, i) =>
        data.subarray(i * n, (i + 1) * n).reduce((sum, x, j) => sum + x * (j + 1), 0),
      ),
  };
}
