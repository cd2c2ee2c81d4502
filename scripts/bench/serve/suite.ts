import { pythonVersions } from "../harness/packages.js";
import type { Case, Suite } from "../harness/types.js";
import { requestCases } from "./requests.js";
import { workerCases } from "./workers.js";
import { type Model, PACKAGES } from "./workload.js";

function casesOf(model: Model, title: string): Case[] {
  return [...requestCases(model, title), ...workerCases(model, title)];
}

export const serve: Suite = {
  name: "serve",
  title: "Serving a model",
  versions: () => pythonVersions(PACKAGES, PACKAGES),
  cases: [...casesOf("mlp", "MLP"), ...casesOf("minilm", "MiniLM")],
};
