import { fixtures } from "../conformance/kind.js";
import { conform } from "../conformance/suite.js";
import { rayPool } from "./support.js";

conform({
  start: () => rayPool({ cwd: fixtures, concurrency: 4, maxQueue: 500, ray: { resources: { second: 1 } } }),
  differences: { isPool: true, maxQueue: 500, sharesMemory: false, interruptsSleep: false },
});
