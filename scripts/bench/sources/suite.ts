import { installPackages, packageVersions, pythonVersions } from "../harness/packages.js";
import { pythonContender } from "../harness/python-contender.js";
import { atMost, compare, counter, speedAtLeast, timeAtMost } from "../harness/targets.js";
import type { Case, Contender, Results, Suite } from "../harness/types.js";
import type { Input } from "./contenders/list.js";
import { type Kind, makeSource, pythonFile } from "./files.js";

const [OURS, TYPESCRIPT, PYTORCH] = ["tensorspan", "tensorspan (TypeScript)", "tensorspan (PyTorch)"] as const;
const [GGUF, HUB, DCP] = ["@huggingface/gguf", "@huggingface/hub", "dcp.load"] as const;

function contender(name: string, file: string, input: unknown): Contender {
  return { name, module: new URL(`contenders/${file}`, import.meta.url), input };
}

function withServer(name: string, file: string, input: unknown): Contender {
  return { ...contender(name, file, input), isolated: true };
}

function loading(kind: Kind, what: string): Case {
  const isSharded = kind === "shards";
  const peer = isSharded ? "download all at once, then load" : "download, then load";
  return {
    name: `load-${kind}`,
    title: `Load 1 GiB of ${what} from a URL`,
    async run(bench) {
      const source = await makeSource(kind, bench.shrink);
      const contenders = [withServer(OURS, "load-url.ts", source), withServer(peer, "download.ts", source)];
      const results = await bench.measure(contenders, { seconds: 6, rounds: 3, longCalls: true });
      // The target is set against one connection, and this download has one for each shard.
      if (isSharded) return { results, targets: [], pairs: [[OURS, peer]] };
      const comparison = compare(results, OURS, peer);
      return { results, targets: [speedAtLeast(3, "Speed, over downloading and then loading", comparison)] };
    },
  };
}

function trafficOfOneCall(results: Results, name: string): { bytes: number; text: string } {
  const mean = (key: string): number => counter(results, name, key) / (results.timings.get(name)?.samples ?? NaN);
  const [bytes, requests] = [mean("bytes"), Math.round(mean("requests"))];
  const text = `${Math.round(bytes).toLocaleString("en")} in ${requests} request${requests === 1 ? "" : "s"}`;
  return { bytes, text };
}

function listing(kind: Kind, what: string, peer: Input["library"]): Case {
  return {
    name: `list-${kind}`,
    title: `List ${what} at a URL`,
    async run(bench) {
      const source = await makeSource(kind, bench.shrink);
      const lister = (library: Input["library"]): Contender =>
        withServer(library, "list.ts", { library, source } satisfies Input);
      const contenders = [lister(OURS), { ...lister(peer), prepare: installPackages }];
      const results = await bench.measure(contenders, { seconds: 2, rounds: 5 });
      const [ours, theirs] = [trafficOfOneCall(results, OURS), trafficOfOneCall(results, peer)];
      const targets = [
        timeAtMost(1, `Time, to that of ${peer}`, compare(results, OURS, peer)),
        atMost(1, `Bytes (${ours.text}), to those of ${peer} (${theirs.text})`, ours.bytes / theirs.bytes, "×"),
      ];
      return { results, targets };
    },
  };
}

function distributed(kind: Kind, what: string): Case {
  return {
    name: kind,
    title: `Load a distributed checkpoint of ${what}`,
    async run(bench) {
      const source = await makeSource(kind, bench.shrink);
      const inPython = (name: string, library: string): Contender =>
        pythonContender(name, source.python, pythonFile("load_distributed.py"), [library, source.folder]);
      const contenders = [
        contender(TYPESCRIPT, "load-folder.ts", source),
        inPython(PYTORCH, "tensorspan"),
        inPython(DCP, "torch"),
      ];
      const results = await bench.measure(contenders, { seconds: 2.5, rounds: 5, longCalls: true });
      const targets = [TYPESCRIPT, PYTORCH].map((ours) =>
        timeAtMost(1, `Time of ${ours}, to that of ${DCP}`, compare(results, ours, DCP)),
      );
      return { results, targets };
    },
  };
}

export const sources: Suite = {
  name: "sources",
  title: "URLs and distributed checkpoints",
  versions: async () => [...(await packageVersions([GGUF, HUB])), ...(await pythonVersions(["torch"]))],
  cases: [
    loading("safetensors", "safetensors"),
    loading("pt", ".pt"),
    loading("shards", "safetensors in 4 shards"),
    listing("safetensors", "a safetensors file", HUB),
    listing("shards", "4 safetensors shards", HUB),
    listing("gguf-32k", "a GGUF with 32,000 tokens", GGUF),
    listing("gguf-150k", "a GGUF with 150,000 tokens and their merges", GGUF),
    distributed("distributed-large", "1 GiB in 256 chunks"),
    distributed("distributed-small", "4,000 chunks of 4 KiB"),
  ],
};
