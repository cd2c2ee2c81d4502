import { batchingSuite } from "../pool/batching-suite.js";
import { rayPool } from "./support.js";

batchingSuite(rayPool);
