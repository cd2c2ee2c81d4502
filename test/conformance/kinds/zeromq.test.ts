// @module-tag slow
import { spawnInFixtures } from "../kind.js";
import { conform } from "../suite.js";

conform({ start: () => spawnInFixtures({ transport: "zeromq" }), differences: {} });
