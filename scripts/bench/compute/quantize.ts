import { atMost, compare, speedAtLeast } from "../harness/targets.js";
import type { Case, Contender } from "../harness/types.js";
import { buildGgml } from "./ggml.js";
import type { Part } from "./part.js";
import { type Job, REFERENCE, startReference } from "./quantize/contender.js";

const GGML = "ggml, one thread";
const ALONE = "tensorspan, one thread";

const speed: Case = {
  name: "quantize-q4_k",
  title: "Quantizing 1024 × 4096 float32 to q4_k",
  async run(bench) {
    const contender = (name: string, job: Omit<Job, "shape">): Contender => ({
      name,
      module: new URL("quantize/contender.ts", import.meta.url),
      input: { ...job, shape: [1024, 4096] },
    });
    const results = await bench.measure([
      contender("tensorspan", {}),
      contender(ALONE, { threads: 1 }),
      contender(GGML, { ggml: await buildGgml() }),
    ]);
    const targets = ["tensorspan", ALONE].map((name) =>
      speedAtLeast(2, `Speed of ${name} over that of ${GGML}`, compare(results, name, GGML)),
    );
    return { results, targets };
  },
};

interface Errors {
  distribution: string;
  dtype: string;
  ours: number;
  ggml: number;
}

const error: Case = {
  name: "quantize-error",
  title: "Error of the K quantizers",
  async run() {
    await using py = await startReference();
    const rows = await py.call<Errors[]>(`${REFERENCE}:errors`, [await buildGgml()]);
    const targets = [...new Set(rows.map((row) => row.distribution))].map((name) => {
      const ratios = rows.filter((row) => row.distribution === name).map(({ ours, ggml }) => ours / ggml);
      return atMost(1.02, `Error over ggml's on ${name} rows, in the worst type`, Math.max(...ratios), "×");
    });
    return { targets };
  },
};

export const quantize: Part = {
  cases: [speed, error],
};
