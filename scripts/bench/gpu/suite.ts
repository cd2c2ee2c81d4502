import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { capabilities, randn, save, scope } from "tensorspan";
import { pythonVersions } from "../harness/packages.js";
import { atMost, compare, counter, speedAtLeast, timeAtMost } from "../harness/targets.js";
import type { Case, Contender, Suite } from "../harness/types.js";
import type { Input } from "./contender.js";

const MIB = 2 ** 20;
const [OURS, OURS_PYTHON] = ["tensorspan", "tensorspan (Python)"];
const TENSORS_IN_FILE = 128;

function contender(name: string, input: Input): Contender {
  return { name, module: new URL("contender.ts", import.meta.url), input };
}

/** A whole number of float32 in each tensor of the file. */
function shrunk(bytes: number, shrink: number): number {
  const unit = 4 * TENSORS_IN_FILE;
  return Math.ceil(bytes / shrink / unit) * unit;
}

const transfer: Case = {
  name: "transfer",
  title: "Host to device and back, 256 MiB",
  async run(bench) {
    const bytes = shrunk(256 * MIB, bench.shrink);
    const peer = "PyTorch, pinned memory";
    const results = await bench.measure(
      [
        contender(OURS, { kind: "transfer", bytes }),
        contender(peer, { kind: "python", work: "pinned_round_trip", argument: bytes }),
      ],
      { seconds: 3 },
    );
    const comparison = compare(results, OURS, peer);
    return { results, targets: [speedAtLeast(0.95, "Rate over PyTorch's with pinned memory", comparison)] };
  },
};

const load: Case = {
  name: "load",
  title: "A safetensors file to the device, 2 GiB",
  async run(bench) {
    const folder = await mkdtemp(join(tmpdir(), "tensorspan-bench-"));
    try {
      const path = join(folder, "model.safetensors");
      const length = shrunk(2048 * MIB, bench.shrink) / 4 / TENSORS_IN_FILE;
      await scope(() => {
        const entries = Array.from({ length: TENSORS_IN_FILE }, (_, seed) => [`w${seed}`, randn([length], { seed })]);
        return save(path, Object.fromEntries(entries));
      });
      const peer = "safetensors.torch.load_file";
      const results = await bench.measure(
        [
          contender(OURS, { kind: "load", path }),
          contender(OURS_PYTHON, { kind: "python", work: "load_with_tensorspan", argument: path }),
          contender(peer, { kind: "python", work: "load_with_safetensors", argument: path }),
        ],
        { seconds: 5, longCalls: true },
      );
      const targets = [OURS, OURS_PYTHON].map((name) =>
        speedAtLeast(2, `${name}, rate over ${peer}`, compare(results, name, peer)),
      );
      return { results, targets };
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  },
};

const handOver: Case = {
  name: "hand-over",
  title: "Handing a device tensor to a worker",
  async run(bench) {
    const [small, large] = ["tensorspan, 1 MiB", "tensorspan, 1 GiB"];
    const results = await bench.measure([
      contender(small, { kind: "hand-over", bytes: shrunk(MIB, bench.shrink) }),
      contender(large, { kind: "hand-over", bytes: shrunk(1024 * MIB, bench.shrink) }),
    ]);
    return {
      results,
      targets: [
        atMost(0, "Copies in handing over 1 GiB", counter(results, large, "copies"), ""),
        timeAtMost(2, "Time for 1 GiB over that for 1 MiB", compare(results, large, small)),
      ],
    };
  },
};

export const gpu: Suite = {
  name: "gpu",
  title: "GPUs",
  versions: async () => [capabilities().gpus[0]?.name ?? "no GPU", ...(await pythonVersions(["torch", "safetensors"]))],
  obstacle(willWrite) {
    if (willWrite && process.env.TENSORSPAN_CUDA_LIBRARY) {
      return "--write takes GPU figures only from the system's own driver, and TENSORSPAN_CUDA_LIBRARY names another.";
    }
    const { cuda, cudaReason } = capabilities();
    return cuda ? undefined : `The gpu suite needs a GPU, and there is none. ${cudaReason}`;
  },
  cases: [transfer, load, handOver],
};
