import { pool } from "../../../src/index.js";
import { python } from "../../support.js";
import { fixtures } from "../kind.js";
import { conform } from "../suite.js";

conform({
  start: () => pool({ python, cwd: fixtures, size: 1, concurrency: 4 }),
  differences: { isPool: true, maxQueue: 10_000 },
});
