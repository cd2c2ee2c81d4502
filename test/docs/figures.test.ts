// Each figure in the README's "Speed" is rebuilt here from the datum of docs/performance.jsonl that it cites.
import { join } from "node:path";
import { expect, test } from "vitest";
import { readRuns } from "../../scripts/bench/harness/data-file.js";
import { formatRatio, formatTime } from "../../scripts/bench/harness/tables.js";
import { comparisonsOf, lossesOf, median } from "../../scripts/bench/harness/targets.js";
import { packageRoot } from "../../src/environment/paths.js";
import { read } from "./markdown.js";

const speed = /^## Speed$[^]+?(?=^## )/m.exec(read("README.md"))[0].replace(/\s+/g, " ");
const runs = readRuns(join(packageRoot, "docs"));
const cases = new Map(runs.flatMap((run) => run.cases.map((each) => [`${run.name}:${each.name}`, each])));
const casesOf = (prefix) => [...cases].flatMap(([id, each]) => (id.startsWith(prefix) ? [each] : []));

/** Our time and the peer's, as two cells of a row. The benchmark must compare the two, and we must be the faster. */
function gain(id, ours, peer) {
  const found = cases.get(id);
  const comparison = comparisonsOf(found).find((each) => each.ours === ours && peer.test(each.peer));
  expect(comparison?.ratio, `${id}: ${ours} to ${peer}`).toBeLessThan(1);
  return [ours, comparison.peer].map((name) => formatTime(median(found.results, name))).join(" | ");
}

function losses(prefix, peer) {
  const found = casesOf(prefix)
    .flatMap(lossesOf)
    .filter((loss) => peer.test(loss.peer));
  expect(found, `the losses to ${peer} in ${prefix}`).not.toEqual([]);
  return found;
}

const winnersTime = (id, peer) => formatTime(median(cases.get(id).results, losses(id, peer)[0].peer));
const ratio = (pick, comparisons) => formatRatio(pick(...comparisons.map((each) => each.ratio)), 1);
const worst = (prefix, peer) => ratio(Math.max, losses(prefix, peer));

const TYPESCRIPT = "tensorspan (TypeScript)";
const CLAIMS = {
  call: () => `An awaited call | ${gain("bridge:noop", "tensorspan", /^bare Unix socket/)} over a bare Unix socket`,
  "small tensor": () =>
    `a 4 KiB tensor | ${gain("bridge:echo-4k", "tensorspan", /^bare Unix socket/)} over a bare Unix socket`,
  "large tensor": () =>
    `a 1 GiB tensor | ${gain("bridge:echo-1g", "tensorspan", /^pymport/)} for \`pymport\`, the best peer`,
  records: () => `10,000 records | ${gain("calls:records", "tensorspan", /^JSON pipe/)} as JSON lines over a pipe`,
  multiplication: () =>
    `in PyTorch, from Node | ${gain("bridge:torch-64m", "tensorspan", /^plain Python/)} in plain Python`,
  serving: () => `64 HTTP clients and batching | ${gain("serve:mlp-batched", "tensorspan", /^FastAPI/)} for FastAPI`,
  save: () =>
    `1 GiB as safetensors | ${gain("checkpoint:save-large-safetensors", TYPESCRIPT, /^safetensors/)} for \`safetensors\``,
  "quantized product": () => {
    const all = casesOf("compute:matmulT-").flatMap(comparisonsOf);
    return `on quantized weights | ${ratio(Math.min, all)} to ${ratio(Math.max, all)} the time | ggml`;
  },
  "blocking call": () => `a call takes ${winnersTime("bridge:noop", /^pymport \(sync/)} with \`pymport\``,
  "large mapping": () => `up to ${worst("checkpoint:load-large", /^ztensor/)} the time of \`ztensor\` for 1 GiB`,
  "small mapping": () => `up to ${worst("checkpoint:load-small", /^ztensor/)} for 50,000 small tensors`,
  "repeated load": () =>
    `repeatedly takes up to ${worst("checkpoint:read-again", /^safetensors/)} the time of \`safetensors\``,
  "first load": () => `a first load up to ${worst("checkpoint:read-first", /^safetensors/)}`,
  "first load of PyTorch's": () =>
    `a PyTorch file takes up to ${worst("checkpoint:read-first", /^torch.load/)} the time of \`torch.load\``,
  Mosec: () => `Serving that model takes ${worst("serve:mlp-batched", /^Mosec/)} the time of Mosec`,
  "lone client": () => `for a lone client ${worst("serve:mlp-one-client", /^FastAPI/)} that of FastAPI`,
  Ray: () => `A small call on Ray takes ${worst("ray:call", /^Ray/)} the time of Ray's own client`,
};

test.each(Object.keys(CLAIMS))("the README has the recorded figure for: %s", (name) => {
  expect(speed).toContain(CLAIMS[name]());
});

test("the README has no time or ratio besides those", () => {
  const rest = Object.values(CLAIMS).reduce((text, claim) => text.replace(claim(), ""), speed);
  expect(rest.match(/\d[\d.,]*(×|%| [nµm]?s\b)/g)).toBeNull();
});

test.each(["bridge", "calls", "checkpoint", "compute", "serve", "ray"])(
  "the README names the machine of the %s suite",
  (suite) => {
    const [processor] = runs.find(({ name }) => name === suite).machine.split(", ");
    expect(speed).toContain(`medians on ${processor}`);
  },
);
