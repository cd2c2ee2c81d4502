// The cases in which servers answer HTTP requests. Only the MLP has targets: MiniLM's time is nearly all the model's.
import { formatTime } from "../harness/tables.js";
import { atMost, best, compare, figure, median, speedAtLeast, timeAtMost } from "../harness/targets.js";
import type { Case, Results, Target } from "../harness/types.js";
import { FASTAPI, LITSERVE, modelAlone, MOSEC, MOSEC_OWN_JSON, OURS, servers } from "./lineup.js";
import { CLIENTS, type Model, workloadOf } from "./workload.js";

interface Row {
  name: string;
  title: string;
  clients: number;
  isBatched: boolean;
  targets(results: Results): Target[];
}

const PEERS = [FASTAPI, MOSEC, MOSEC_OWN_JSON, LITSERVE];

const ROWS: readonly Row[] = [
  {
    name: "batched",
    title: `time for each request of ${CLIENTS} clients, batched`,
    clients: CLIENTS,
    isBatched: true,
    targets(results) {
      const { name, label } = best(results, [FASTAPI, MOSEC, LITSERVE]);
      return [rateAtLeast(2, results, name, label), p99NoWorse(results, name)];
    },
  },
  {
    name: "unbatched",
    title: `time for each request of ${CLIENTS} clients, unbatched`,
    clients: CLIENTS,
    isBatched: false,
    targets: (results) => [rateAtLeast(1.5, results, FASTAPI)],
  },
  {
    name: "one-client",
    title: "a lone client's request, with batching on",
    clients: 1,
    isBatched: true,
    targets: (results) => [timeAtMost(1, "Time, to FastAPI's", compare(results, OURS, FASTAPI))],
  },
];

function rateAtLeast(limit: number, results: Results, peer: string, label = peer): Target {
  const [ours, theirs] = [OURS, peer].map((name) => Math.round(1 / median(results, name)).toLocaleString("en"));
  return speedAtLeast(limit, `Requests a second: ${ours} over ${theirs} (${label})`, compare(results, OURS, peer));
}

function p99NoWorse(results: Results, peer: string): Target {
  const [ours, theirs] = [figure(results, OURS, "p99"), figure(results, peer, "p99")];
  return atMost(1, `A request's p99: ${formatTime(ours)} to ${formatTime(theirs)} (${peer})`, ours / theirs, "×");
}

export function requestCases(model: Model, modelTitle: string): Case[] {
  return ROWS.map((row) => ({
    name: `${model}-${row.name}`,
    title: `${modelTitle}: ${row.title}`,
    async run(bench) {
      const { clients, isBatched } = row;
      const workload = await workloadOf(model);
      const contenders = [...servers(workload, clients, isBatched), modelAlone(workload, isBatched && clients > 1)];
      const results = await bench.measure(contenders, { seconds: clients > 1 ? 4 : 1.5 });
      const pairs = PEERS.filter((peer) => results.timings.has(peer)).map((peer) => [OURS, peer] as const);
      return { results, pairs, targets: model === "mlp" ? row.targets(results) : [] };
    },
  }));
}
