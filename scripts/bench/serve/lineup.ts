import { fileURLToPath } from "node:url";
import { pythonContender } from "../harness/python-contender.js";
import type { Contender } from "../harness/types.js";
import { type Input, PORT } from "./contenders/server.js";
import { CONTENDER_ENV, type Model, pythonFile, type Workload } from "./workload.js";

export const [OURS, FASTAPI, MOSEC, LITSERVE] = ["tensorspan", "FastAPI", "Mosec", "LitServe"];
export const OURS_JSON_IN_PYTHON = "tensorspan, with orjson in Python";
export const MOSEC_OWN_JSON = "Mosec, with its default JSON";
const NO_MODEL = "node:http with no model";

/** V8 takes some thousands of requests to compile a server's code. */
const WARM_UP_SECONDS = 4;

type Batching = readonly [size: number, waitMs: number];

/** The settings that gave each server its best rate with 64 clients. method.md lists those that were tried. */
const TUNED: Record<Model, { ours: number; mosec: Batching; litserve: Batching }> = {
  mlp: { ours: 32, mosec: [32, 1], litserve: [16, 0] },
  minilm: { ours: 16, mosec: [16, 1], litserve: [16, 10] },
};

/** Runs `contender` with no network, and with the models on one thread of the workload's Python. */
export function isolated(contender: Contender, { python }: Workload): Contender {
  const prepare = (): Promise<NodeJS.ProcessEnv> => Promise.resolve({ ...CONTENDER_ENV, TENSORSPAN_PYTHON: python });
  return { ...contender, prepare, isolated: true };
}

export function servers(workload: Workload, clients: number, isBatched: boolean): Contender[] {
  const { model, python, examples } = workload;
  const { ours, mosec, litserve } = TUNED[model];
  const module = new URL("contenders/server.ts", import.meta.url);
  const server = (name: string, program: Input["command"], settings: readonly unknown[] = []): Contender => {
    const input: Input = {
      command: [...program, model, ...[PORT, ...settings].map(String)],
      clients,
      examples,
      warmUpSeconds: model === "mlp" && program[0] === process.execPath ? WARM_UP_SECONDS : 0,
      sendExamples: name === NO_MODEL,
      pauseBetweenTurns: name === LITSERVE,
    };
    return isolated({ name, module, input }, workload);
  };
  const unbatched = [
    server(FASTAPI, [python, pythonFile("fastapi_server")]),
    ...(model === "mlp" ? [server(NO_MODEL, inNode("no-model"))] : []),
  ];
  if (!isBatched) return [server(OURS, inNode("json-in-node")), ...unbatched];
  const inMosec = [python, pythonFile("mosec_server")] as const;
  return [
    server(OURS, inNode("json-in-node"), [ours]),
    ...(model === "mlp" ? [server(OURS_JSON_IN_PYTHON, inNode("json-in-python"), [ours])] : []),
    ...unbatched,
    server(MOSEC, inMosec, [...mosec, "orjson"]),
    ...(model === "mlp" && clients > 1 ? [server(MOSEC_OWN_JSON, inMosec, [...mosec, "json"])] : []),
    server(LITSERVE, [python, pythonFile("litserve_server")], litserve),
  ];
}

function inNode(server: string): Input["command"] {
  return [process.execPath, "--import=tsx", fileURLToPath(new URL(`servers/${server}.ts`, import.meta.url))];
}

export function modelAlone(workload: Workload, isBatched: boolean): Contender {
  const { model, python } = workload;
  const size = isBatched ? TUNED[model].ours : 1;
  const name = isBatched ? `the model alone, batches of ${size}` : "the model alone";
  return isolated(pythonContender(name, python, pythonFile("model_alone"), [model, String(size)]), workload);
}
