import { pythonVersions } from "../harness/packages.js";
import { atMost, best, compare, figure, speedAtLeast, timeAtMost } from "../harness/targets.js";
import type { Case, Contender, Plan, Results, Suite, Target } from "../harness/types.js";
import { Files, type Kind, MEGA, temporary, ZTENSOR_1, ZTENSOR_2 } from "./files.js";
import { type Job, MiB, type SaveOptions } from "./job.js";
import { type Entry, inPython, type Library, ours, withHistory } from "./lineup.js";

const SIZES = { large: "1 GiB of large tensors", small: "50,000 small tensors" };
type Size = keyof typeof SIZES;

const LONG_CALLS: Plan = { seconds: 0.4, rounds: 3, longCalls: true };

interface Format {
  name: string;
  title: string;
  kind: Kind;
  /** The libraries that write it. */
  writers: Library[];
  /** What makes our file like theirs. */
  options(size: Size): SaveOptions;
}

const SAFETENSORS: Format = {
  name: "safetensors",
  title: "safetensors",
  kind: "safetensors",
  writers: ["SafetensorsNumpy"],
  options: () => ({}),
};
const ZT2: Format = {
  name: "zt2",
  title: "zTensor 2",
  kind: "v2.zt",
  writers: ["ZTensor2"],
  // The canonical form would pad each small tensor to 64 KiB.
  options: (size) => (size === "small" ? { alignment: 4096 } : {}),
};
const ZT1: Format = {
  name: "zt1",
  title: "zTensor 1.2",
  kind: "v1.zt",
  writers: ["ZTensor1"],
  options: () => ({ version: "1.2" }),
};
const MEGA_CRC: Format = {
  name: "mega",
  title: "MEGA",
  kind: "mega",
  writers: ["Tensorplay"],
  options: () => ({ checksum: "crc32" }),
};
const FORMATS = [SAFETENSORS, ZT2, MEGA_CRC];

function reading(files: Files, kind: Kind, job: Partial<Job> & Pick<Job, "action">, label?: string): Entry {
  return {
    job: { weights: files.weights, path: files.path(kind), ...job },
    files,
    needs: kind,
    ...(label && { label }),
  };
}

function saving(files: Files, format: Format, size: Size, job: Partial<Job>): Entry {
  const path = temporary(`saved.${format.kind}`);
  const options = format.options(size);
  return { job: { action: "save", weights: files.weights, path, options, ...job }, files, needs: "weights" };
}

function fastest(results: Results, peers: readonly Contender[]): { name: string; label: string } {
  const names = peers.map(({ name }) => name);
  return best(results, names);
}

function noSlower(results: Results, contenders: readonly Contender[], peers: readonly Contender[]): Target[] {
  const peer = fastest(results, peers);
  return contenders.map(({ name }) =>
    timeAtMost(1, `Time of ${name}, to ${peer.label}`, compare(results, name, peer.name)),
  );
}

function littleMemory(results: Results, contenders: readonly Contender[]): Target[] {
  return contenders.map(({ name }) =>
    atMost(64, `Extra memory of ${name}`, figure(results, name, "extraBytes") / MiB, " MiB"),
  );
}

function load(size: Size): Case {
  return {
    name: `load-${size}`,
    title: `Map ${SIZES[size]} and touch every page`,
    async run(bench) {
      const files = new Files(size, bench.shrink);
      const entry = (kind: Kind, label?: string): Entry => reading(files, kind, { action: "load" }, label);
      const us = (await Promise.all(FORMATS.map(({ kind, title }) => ours(entry(kind, title))))).flat();
      const usInTorch = await inPython("TensorspanTorch", entry("safetensors", "safetensors"));
      const torchPeers = [
        await inPython("SafetensorsTorch", entry("safetensors")),
        await inPython("Torch", entry("pt")),
      ];
      const peers = [
        ...torchPeers,
        await inPython("SafetensorsNumpy", entry("safetensors")),
        await inPython("ZTensor2", entry("v2.zt")),
        await inPython("ZTensor2", entry("safetensors", "safetensors")),
        await inPython("ZTensor1", entry("v1.zt")),
      ];
      const results = await bench.measure([...us, usInTorch, ...peers], {
        beforeRounds: () => files.cacheAlike(["safetensors", "v2.zt", "mega", "pt", "v1.zt"]),
        ...LONG_CALLS,
        rounds: 8,
      });
      return { results, targets: [...noSlower(results, us, peers), ...noSlower(results, [usInTorch], torchPeers)] };
    },
  };
}

const loadPyTorch: Case = {
  name: "load-pytorch",
  title: `Map ${SIZES.large} from a PyTorch file and touch every page`,
  async run(bench) {
    const files = new Files("large", bench.shrink);
    const entry = reading(files, "pt", { action: "load" });
    const us = [...(await ours(entry)), await inPython("TensorspanTorch", entry)];
    const peer = await inPython("Torch", entry);
    const results = await bench.measure([...us, peer], {
      beforeRounds: () => files.cacheAlike(["pt"]),
      ...LONG_CALLS,
      rounds: 8,
    });
    return { results, targets: noSlower(results, us, [peer]) };
  },
};

function read(when: "first" | "again"): Case {
  return {
    name: `read-${when}`,
    title: `Load ${SIZES.large} with default options, ${when === "first" ? "first in a process" : "repeatedly"}`,
    async run(bench) {
      const files = new Files("large", bench.shrink);
      const entry = (kind: Kind, label?: string): Entry => reading(files, kind, { action: "read" }, label);
      const lineup = async (kind: Kind, label: string, peer: Promise<Contender>) => ({
        us: [...(await ours(entry(kind, label))), await inPython("TensorspanTorch", entry(kind, label))],
        peer: await peer,
      });
      const groups = [
        await lineup("pt", ".pt", inPython("Torch", entry("pt"))),
        await lineup("safetensors", "safetensors", inPython("SafetensorsTorch", entry("safetensors", "cloned"))),
      ];
      const contenders = groups.flatMap(({ us, peer }) => [...us, peer]).map((each) => withHistory(when, each));
      const results = await bench.measure(contenders, {
        beforeRounds: () => files.cacheAlike(["pt", "safetensors"]),
        longCalls: true,
        // Starting a process counts against these seconds, but is in no sample.
        seconds: when === "first" ? 30 : 3,
        rounds: 5,
      });
      const limit = when === "first" ? 1 : 0.6;
      const targets = groups.flatMap(({ us, peer }) =>
        us.map(({ name }) => timeAtMost(limit, `Time of ${name}, to ${peer.name}`, compare(results, name, peer.name))),
      );
      return { results, targets };
    },
  };
}

function save(size: Size, format: Format, sync = false): Case {
  return {
    name: `save-${sync ? "synced" : size}-${format.name}`,
    title: `Save ${SIZES[size]} as ${format.title}${sync ? ", and sync" : ""}`,
    async run(bench) {
      const entry = saving(new Files(size, bench.shrink), format, size, { sync });
      const us = await ours(entry);
      const peers = await Promise.all(format.writers.map((library) => inPython(library, entry)));
      const results = await bench.measure([...us, ...peers], LONG_CALLS);
      return { results, targets: [...noSlower(results, us, peers), ...littleMemory(results, us)] };
    },
  };
}

const saveStrided: Case = {
  name: "save-strided",
  title: `Save ${SIZES.large}, each a transposed view`,
  async run(bench) {
    const files = new Files("large", bench.shrink);
    const entry = (format: Format): Entry => saving(files, format, "large", { strided: true });
    const us = await Promise.all(FORMATS.map((each) => inPython("Tensorspan", { ...entry(each), label: each.title })));
    const peer = await inPython("SafetensorsTorch", entry(SAFETENSORS));
    const results = await bench.measure([...us, peer], { ...LONG_CALLS, rounds: 2 });
    return { results, targets: [...noSlower(results, us.slice(0, 1), [peer]), ...littleMemory(results, us)] };
  },
};

/** A case in which we are to beat upstream, also where `threaded` lets its caller use every core. */
function decode(
  action: "load" | "verify",
  format: Format,
  kind: Kind,
  upstream: Library[],
  threaded: Library[],
): Case[] {
  return (["large", "small"] as const).map((size) => ({
    name: `${action === "load" ? "unpack" : "verify"}-${size}-${format.name}`,
    title: `${action === "load" ? "Load" : "Verify"} ${SIZES[size]} in ${format.title}${action === "load" ? " with zstd" : ""}`,
    async run(bench) {
      const files = new Files(size, bench.shrink);
      const entry = reading(files, kind, { action });
      const withThreads = reading(files, kind, { action, threads: true });
      const us = await ours(entry);
      const peers = await Promise.all([
        ...upstream.map((library) => inPython(library, entry)),
        ...(size === "large" ? threaded : []).map((library) => inPython(library, withThreads)),
      ]);
      const results = await bench.measure([...us, ...peers], LONG_CALLS);
      const peer = fastest(results, peers);
      const rate = ({ name }: Contender): Target =>
        speedAtLeast(1.3, `Rate of ${name}, to ${peer.label}`, compare(results, name, peer.name));
      return { results, targets: us.map(rate) };
    },
  }));
}

function open(format: Format): Case {
  return {
    name: `open-${format.name}`,
    title: `Open ${format.title} and list its names`,
    async run(bench) {
      const pair = (size: "fewer" | "small"): Promise<Contender[]> => {
        const files = new Files(size, bench.shrink);
        const label = `${files.weights.count.toLocaleString("en")} tensors`;
        return ours(reading(files, format.kind, { action: "open" }, label));
      };
      const [few, many] = [await pair("fewer"), await pair("small")];
      const results = await bench.measure([...few, ...many], { seconds: 0.4 });
      const growth = ({ name }: Contender, i: number): Target =>
        timeAtMost(12, `Time of ${name}, to a tenth as many`, compare(results, name, few[i]?.name ?? ""));
      return { results, targets: many.map(growth) };
    },
  };
}

export const checkpoint: Suite = {
  name: "checkpoint",
  title: "Checkpoints",
  versions: async () => [
    ...(await pythonVersions(["numpy", "torch", "safetensors"])),
    ...[...ZTENSOR_1, ...ZTENSOR_2, ...MEGA].map((requirement) => requirement.replace("==", " ")),
  ],
  cases: [
    read("first"),
    read("again"),
    load("large"),
    load("small"),
    loadPyTorch,
    ...[...FORMATS, ZT1].flatMap((format) => [save("large", format), save("small", format)]),
    save("large", SAFETENSORS, true),
    saveStrided,
    ...decode("load", ZT2, "v2-zstd.zt", ["ZTensor2"], ["ZTensor2"]),
    ...decode("load", ZT1, "v1-zstd.zt", ["ZTensor1"], ["ZTensor1"]),
    ...decode("load", MEGA_CRC, "zstd.mega", ["Megatensors"], ["Megatensors"]),
    ...decode("verify", ZT2, "v2.zt", ["ZTensor2"], ["ZTensor2"]),
    ...decode("verify", MEGA_CRC, "mega", ["Megatensors", "Tensorplay"], ["Megatensors"]),
    ...FORMATS.map(open),
  ],
};
