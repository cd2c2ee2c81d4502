// @module-tag slow
import { spawn } from "../../../src/index.js";
import { fixtures } from "../kind.js";
import { conform } from "../suite.js";

conform({
  start: () => spawn({ runtime: "pyodide", cwd: fixtures }),
  differences: { sharesMemory: false, hasNumpy: false, hasThreads: false, endsProcess: false },
});
