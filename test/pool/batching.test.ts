import { describe } from "vitest";
import { pool } from "../../src/index.js";
import { python } from "../support.js";
import { batchingSuite } from "./batching-suite.js";

describe("a local pool", () => batchingSuite((options) => pool({ python, ...options })));

describe("a Pyodide pool", { tags: ["slow"] }, () => {
  batchingSuite((options) => pool({ runtime: "pyodide", ...options }), { hasNumpy: false });
});
