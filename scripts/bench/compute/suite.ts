import { pythonVersions } from "../harness/packages.js";
import type { Suite } from "../harness/types.js";
import { gguf } from "./gguf.js";
import { elementwise } from "./elementwise.js";
import { matmul } from "./matmul.js";
import { matmulT } from "./matmul-t.js";
import type { Part } from "./part.js";
import { quantize } from "./quantize.js";
import { reduce } from "./reduce.js";

const parts: readonly Part[] = [elementwise, matmul, matmulT, quantize, gguf, reduce];

export const compute: Suite = {
  name: "compute",
  title: "Compute",
  async versions() {
    const others = await Promise.all(parts.map(async (part) => (await part.versions?.()) ?? []));
    return [...(await pythonVersions(["numpy", "torch"])), ...others.flat()];
  },
  cases: parts.flatMap(({ cases }) => cases),
};
