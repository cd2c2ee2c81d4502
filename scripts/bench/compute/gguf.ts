import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { temporary } from "../checkpoint/files.js";
import { findPython, installPackages, packageVersions } from "../harness/packages.js";
import { compare, speedAtLeast } from "../harness/targets.js";
import type { Contender } from "../harness/types.js";
import type { Input } from "./vocabulary/contender.js";
import type { Part } from "./part.js";

const PEER = "@huggingface/gguf";
const TOKENS = 150_000;

function contender(library: Input["library"], path: string): Contender {
  return {
    name: library,
    module: new URL("vocabulary/contender.ts", import.meta.url),
    input: { library, path, count: TOKENS } satisfies Input,
    prepare: library === PEER ? installPackages : undefined,
  };
}

export const gguf: Part = {
  versions: () => packageVersions([PEER]),
  cases: [
    {
      name: "gguf-vocabulary",
      title: "Opening a GGUF with 150,000 tokens and reading them",
      async run(bench) {
        const path = temporary("vocabulary.gguf");
        const script = fileURLToPath(new URL("vocabulary/make.py", import.meta.url));
        await execa(await findPython(), [script, path, String(TOKENS)]);
        const results = await bench.measure([contender("tensorspan", path), contender(PEER, path)], { seconds: 2 });
        const comparison = compare(results, "tensorspan", PEER);
        return { results, targets: [speedAtLeast(10, `Reading a GGUF's vocabulary, speed over ${PEER}`, comparison)] };
      },
    },
  ],
};
